// A job for other hosts goes to a launcher that can reach them.
#pragma once

#include <optional>
#include <string>

#include "framework/util/descriptor.hpp"
#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {

// The launcher's process, or nothing if the job is for this host alone. Throws Error.
std::optional<Child> plan_handoff(const Options& options);

// As it could be typed at a shell.
std::string describe_handoff(const Child& child);

// Runs the launcher, from the supervisor, and returns the job's exit status.
int run_handoff(const Options& options, const Child& child, Descriptor lifeline);

} // namespace shunt::launch
