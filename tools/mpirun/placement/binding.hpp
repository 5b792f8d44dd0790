// Which processors each rank on this host gets.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/util/descriptor.hpp"
#include "runtime/topology/topology.hpp"

namespace shunt::launch {

// What --bind-to and --map-by ask for.
struct Placement {
    enum class Binding { automatic, none, chosen };

    Binding binding = Binding::automatic;
    hwloc_obj_type_t bind_to = HWLOC_OBJ_CORE;
    hwloc_obj_type_t map_by = HWLOC_OBJ_MACHINE;
    bool across_hosts = false; // --map-by node
    int ranks_per_object = 0;  // of ppr; 0 deals ranks out in turn
    int units_per_rank = 0;    // of PE; 0 if not given
    bool units_are_threads = false;

    // From the parameters. Throws Error.
    static Placement requested();
};

// How many ranks fill this host.
int natural_rank_count(const Topology& topology, const Placement& placement);

// A set for each rank, or none at all if they stay unbound. Automatic binding asks `claim` for the cores that it
// wants, and passes over those refused.
std::vector<CpuSet> place_ranks(const Topology& topology, const Placement& placement, int ranks,
                                const std::function<bool(const hwloc_obj&)>& claim);

// Keeps jobs that share a host off each other's cores. A claim is the name of an abstract socket, so it ends with its
// process and leaves no file.
class CoreClaims {
public:
    bool claim(const hwloc_obj& core);
    void release() { sockets_.clear(); }

private:
    std::vector<Descriptor> sockets_;
};

// Such as "core 2 (cpus 2,10)".
std::string describe_binding(const Topology& topology, const CpuSet& processors);

} // namespace shunt::launch
