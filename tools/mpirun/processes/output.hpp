// Carries the ranks' output to mpirun's own, byte for byte, without letting one rank's line into another's.
#pragma once

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/descriptor.hpp"

namespace shunt::launch {

struct Pipe {
    Descriptor reader;
    Descriptor writer;

    // Neither end survives exec. Throws Error.
    static Pipe make();
};

// Has a thread of its own, so that a reader who stalls delays neither signals nor the timeout.
class Forwarder {
public:
    Forwarder();

    // Before start(). Returns the end for the rank to write to. Each line is preceded by `tag`.
    Descriptor open(int destination, std::string tag);
    void start();

    // Prints a message of mpirun's own, after what the ranks have written so far.
    void say(const std::string& text);
    // Has the thread pass on what has been written so far, and end.
    void finish();
    // Readable once it has ended.
    int finished_descriptor() const { return finished_.reader.get(); }
    bool lost_output() const { return lost_output_; }

private:
    struct Stream {
        Descriptor source;
        int destination;
        std::string tag;
        std::string held;         // the start of a line
        Nanos held_until = never; // a prompt must appear even though its line has not ended
        bool in_line = false;     // some of the present line has been written
    };

    void run();
    int milliseconds_to_wait() const;
    std::size_t read_from(Stream& stream);
    void drain();
    void pass_on(Stream& stream, std::size_t length);
    void write_to(int destination, std::string_view bytes);
    bool pass_on_messages();

    std::vector<Stream> streams_;
    std::vector<char> block_ = std::vector<char>(1 << 16);
    Pipe messages_;
    Pipe finished_;
    std::atomic<bool> lost_output_ = false;
};

} // namespace shunt::launch
