// Which host each rank runs on. mpirun decides that itself, since the launchers disagree.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/placement/binding.hpp"

namespace shunt::launch {

// Finds out what each of these hosts has to offer.
using Survey = std::function<std::vector<Capacity>(const std::vector<Host>&)>;

// Sets ranks and rank_hosts of each part that has none, and the slots of the hosts that were surveyed. It calls
// `survey` only if the hosts' processors matter. The first part must have hosts. Throws Error.
void map_job(Options& options, const Placement& placement, const Survey& survey);

// How many ranks the host takes before the next one gets any.
int quota_of(const Host& host, const Capacity& capacity, const Placement& placement);

// The lines of --display-map, and of --display-allocation.
std::string map_line(int rank, const std::string& host, int local_rank, int part, const std::string& program);
std::string describe_map(const Options& options);
std::string describe_allocation(const Options& options);

} // namespace shunt::launch
