// What the command lines for other launchers have in common: the job's programs, hosts and variables.
#pragma once

#include <string>
#include <vector>

#include "tools/mpirun/options/options.hpp"

namespace shunt::launch {

using Words = std::vector<std::string>;

constexpr std::size_t longest_word = 100000; // the kernel takes 128 KiB in one argument or variable

void append(Words& words, const Words& more);

// The path of a file for the launcher to read. It has no name on disk, so nothing is left however the job ends, and it
// lasts until the next is made. Throws Error.
std::string file_in_memory(const std::string& text);

// Quoted for a shell, where that is needed.
std::string shell_word(const std::string& word);
std::string shell_line(Words words);

// Whether a parameter is the launcher's own, and not one that mpirun and its starters act on.
bool is_for_launcher(const std::string& parameter);

Environment environment_for_launcher(const Options& options);

// A part's variables: NAME if the launcher's environment has the value, which thus stays out of sight of ps, and
// otherwise NAME=VALUE.
Words exports_of(const Application& application, const Options& options, const Environment& of_launcher);

// With the starter before it.
Words command_of(const Application& application);

} // namespace shunt::launch
