// What --map-by, --rank-by, --bind-to and their relatives ask for.
#pragma once

#include <hwloc.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shunt::launch {

struct Placement {
    enum class Binding : std::uint8_t { automatic, none, chosen };
    // How the places that the mapping has chosen are numbered.
    enum class Ranking : std::uint8_t {
        as_mapped,
        by_slot,   // one host's after another's
        by_host,   // one of each host in turn
        by_object, // as by_slot, and within a host one of each `rank_by` in turn
        fill,      // as by_slot, and within a host one `rank_by`'s after another's
        span,      // one of each `map_by` of each host in turn
    };

    Binding binding = Binding::automatic;
    hwloc_obj_type_t bind_to = HWLOC_OBJ_CORE;
    hwloc_obj_type_t map_by = HWLOC_OBJ_MACHINE;
    bool across_hosts = false; // --map-by node
    bool spans_hosts = false;  // --map-by LEVEL:span
    int ranks_per_host = 0;    // of ppr:N:node; 0 if the slots decide
    int ranks_per_object = 0;  // of ppr:N:LEVEL; 0 deals ranks out in turn
    int units_per_rank = 0;    // of PE; 0 if not given
    bool units_are_threads = false;
    std::vector<int> unit_list; // of --cpu-set, by hwloc's logical numbers; empty for all
    Ranking ranking = Ranking::as_mapped;
    hwloc_obj_type_t rank_by = HWLOC_OBJ_MACHINE;

    // From the parameters. Throws Error.
    static Placement requested();
};

// Whether Placement::requested() or the report of bindings depends on it.
bool is_placement_parameter(const std::string& name);

// The numbers of a list such as "4,0-2", in its order and each once. Nothing if it is no such list.
std::optional<std::vector<int>> parse_numbers(const std::string& list);

} // namespace shunt::launch
