#pragma once

#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/placement/binding.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {

// The host of each rank, filling slots in order, or one rank to each in turn.
std::vector<std::string> hosts_of_ranks(const std::vector<Host>& hosts, int ranks, const Placement& placement);

// Adds the arguments that say the same as mpirun's options to srun. Throws Error.
void plan_srun(Child& child, const Options& options);

} // namespace shunt::launch
