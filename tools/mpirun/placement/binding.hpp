// Which processors each rank on this host gets.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/topology/topology.hpp"
#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/placement/placement.hpp"

namespace shunt::launch {

// The processors that this process may use.
Topology usable_topology();

// What a host has to offer under a placement.
struct Capacity {
    int ranks = 1;   // one for each core, or for each PE cores
    int objects = 1; // of the level that ranks are mapped by
};
// Throws Error.
Capacity capacity_of(const Topology& topology, const Placement& placement);

// What one rank needs.
struct Demand {
    int threads = 1;
    std::string slots; // from a rankfile
};
// From the part's OMP_NUM_THREADS, or else `usual`.
int threads_of(const Application& application, int usual = 1);

// Takes a core, or says that another job has it.
using Claim = std::function<bool(const hwloc_obj&)>;

// A set for each rank, or none at all if they stay unbound. Automatic binding asks `claim` for the cores that it
// wants, and passes over those refused. Throws Error.
std::vector<CpuSet> place_ranks(const Topology& topology, const Placement& placement,
                                const std::vector<Demand>& demands, const Claim& claim);

// The cores, or the threads if the placement counts those, among the processors.
std::vector<hwloc_obj_t> units_among(const Topology& topology, const Placement& placement, const CpuSet& processors);

// What an unbound rank keeps to: the cores of --cpu-set, or an empty set. Throws Error.
CpuSet listed_processors(const Topology& topology, const Placement& placement);

// Such as "is bound to core 2 (cpus 2,10)", or for an empty set "is not bound".
std::string describe_binding(const Topology& topology, const Placement& placement, const CpuSet& processors);

} // namespace shunt::launch
