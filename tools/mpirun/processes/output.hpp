// Carries the ranks' output to mpirun's own, byte for byte, without letting one rank's line into another's.
#pragma once

#include <atomic>
#include <mutex>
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
    // Where one stream of one rank goes.
    struct Route {
        int destination = -1;   // one of this process's own streams, or -1
        std::string tag;        // precedes each line
        bool timestamp = false; // precedes the tag
        Descriptor file;        // gets the same bytes
        std::string path;       // of that, for messages
    };

    Forwarder();

    // Before start(). Returns the end for the rank to write to.
    Descriptor open(Route route);
    void start();

    // Prints a message of mpirun's own, after what the ranks have written so far.
    void say(const std::string& text);
    // Passes on what has been written so far, unfinished lines too, before it returns.
    void flush();
    // Has the thread pass on what has been written so far, and end. It waits up to `patience` for the streams to close.
    void finish(Nanos patience = 0);
    // Readable once it has ended.
    int finished_descriptor() const { return finished_.reader.get(); }
    bool lost_output() const { return lost_output_; }

private:
    struct Stream {
        Descriptor source;
        Route route;
        std::string held;         // the start of a line
        Nanos held_until = never; // a prompt must appear even though its line has not ended
        bool in_line = false;     // some of the present line has been written
    };

    void run();
    bool has_open_stream() const;
    int milliseconds_to_wait(Nanos deadline) const;
    std::size_t read_from(Stream& stream);
    void drain();
    void pass_on(Stream& stream, std::size_t length);
    void write_to(int destination, std::string_view bytes);
    void write_to_file(Route& route, std::string_view bytes);
    bool pass_on_messages();

    std::mutex mutex_; // for the streams, which the thread lets go of only while it waits
    std::vector<Stream> streams_;
    std::vector<char> block_ = std::vector<char>(1 << 16);
    Pipe messages_;
    Pipe finished_;
    std::atomic<Nanos> end_at_ = never; // set by finish()
    std::atomic<bool> lost_output_ = false;
};

} // namespace shunt::launch
