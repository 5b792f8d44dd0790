// A job for other hosts goes to a launcher that can reach them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "framework/util/descriptor.hpp"
#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {

struct Launcher {
    enum class Kind : std::uint8_t { prterun, orterun, hydra, srun };
    Kind kind;
    std::string name; // or path, as it was chosen
    std::string program;
};

// Nothing if the job is for this host alone. Throws Error.
std::optional<Launcher> find_launcher(const Options& options);

// The launcher's process, for a job that has been laid out. Throws Error.
Child plan_handoff(const Options& options, const Launcher& launcher);

// As it could be typed at a shell.
std::string describe_handoff(const Child& child);

// Runs the launcher, from the supervisor, and returns the job's exit status.
int run_handoff(const Options& options, const Child& child, Descriptor lifeline);

} // namespace shunt::launch
