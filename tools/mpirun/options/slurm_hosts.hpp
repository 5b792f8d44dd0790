// The hosts of a Slurm allocation.
#pragma once

#include <vector>

#include "tools/mpirun/options/hosts.hpp"

namespace shunt::launch {

// With a slot for each task. Empty outside an allocation. Throws Error.
std::vector<Host> slurm_hosts();

// A number for each host, from a variable such as SLURM_TASKS_PER_NODE=72(x2),36.
std::vector<int> slurm_counts(const char* variable);

} // namespace shunt::launch
