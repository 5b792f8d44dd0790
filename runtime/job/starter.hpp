// Under another launcher, mpirun puts itself before each rank's program, as that rank's starter. This is what the
// library knows of that.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "framework/util/text.hpp"

namespace shunt {

// mpirun is the starter when it is given this option, and then the program.
constexpr char starter_option[] = "--start-rank";

// What the starter does with the output. A process that has it spawns others behind starters too.
constexpr char starter_output_variable[] = "SHUNT_START_OUTPUT";

// The process ids of the program's parent, if that is a starter or a watcher, and of the launcher, as in "812,790".
constexpr char starter_process_variable[] = "SHUNT_MPIRUN_STARTER";

// Where such a starter takes requests to pass the output on at once.
constexpr char starter_socket_variable[] = "SHUNT_MPIRUN_RELAY";

// If this process is the program of such a starter, the launcher's process that takes the starter for the rank.
inline std::optional<pid_t> launcher_above_starter() {
    const char* value = std::getenv(starter_process_variable);
    const std::vector<std::string> processes = split_list(value != nullptr ? value : "");
    return processes.size() == 2 && parse_count(processes[0]) == getppid() ? parse_count(processes[1]) : std::nullopt;
}

} // namespace shunt
