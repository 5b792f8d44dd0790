// What the user wants done with the ranks' output.
#pragma once

#include <cstdint>
#include <string>

namespace shunt::launch {

struct OutputOptions {
    enum class Tag : std::uint8_t {
        none,
        full, // "[1,3]<stdout>:"
        rank, // "[3] "
    };
    enum class Files : std::uint8_t {
        none,
        directory, // PATH/1/rank.3/stdout
        prefix,    // PATH.1.3.out
    };

    Tag tag = Tag::none;
    bool timestamp = false;
    bool merge = false; // standard error goes where standard output does
    Files files = Files::none;
    std::string path; // absolute
    bool copy = true; // what goes to the files goes to mpirun's own output too
    bool job_in_path = true;

    // Whether the ranks cannot simply write to mpirun's own output.
    bool needs_forwarding() const { return tag != Tag::none || timestamp || files != Files::none; }

    // From the value of --output, or of --output-filename. Both throw Error.
    void add_directives(const std::string& list);
    void add_directory(const std::string& value);

    // As one word, for the starter.
    std::string encode() const;
    static OutputOptions decode(const std::string& word);
};

} // namespace shunt::launch
