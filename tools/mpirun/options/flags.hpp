// The table of mpirun's options, and what each of them sets.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tools/mpirun/options/options.hpp"

namespace shunt::launch {

// A part of "a : b" as it was written, before it takes anything from the job or from another part.
struct Part {
    Application application;
    Environment own_variables; // of -env
    std::string file;          // of --app or -configfile
    std::string place;         // "FILE, line 3", or empty for the command line
};

// What the options have said so far.
struct CommandLine {
    Options options;
    Part part;
    Settings tuned;
    Environment job_variables; // of -genv
    Inheritance job_inheritance;
    std::string more_mapping;  // modifiers for the policy of --map-by, wherever that stands
    std::string usual_binding; // for a job that has no other
};

// Takes one option, with its values, off the front. Throws Error.
void parse_flag(CommandLine& line, std::span<const std::string>& rest);

// Throws Error.
void set_timeout(Options& options, const std::string& text, const std::string& asker);

std::string usage();

} // namespace shunt::launch
