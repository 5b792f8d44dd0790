#include "mca/coll/sm/plan.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "mca/coll/sm/segment.hpp"

namespace shunt::coll::sm {
namespace {

constexpr std::uint64_t smallest_piece = 32 << 10;
constexpr std::uint64_t largest_piece = 512 << 10;
// A rank's two long buffers should stay in the cache while the program's data passes through it.
constexpr std::uint64_t pieces_per_cache_share = 4;
// Among so few, a second step costs more than it saves.
constexpr std::size_t most_ranks_without_groups = 4;

bool bounds_a_domain(hwloc_obj_t object) {
    return object->type == HWLOC_OBJ_L3CACHE || object->type == HWLOC_OBJ_PACKAGE || object->memory_arity != 0;
}

// The smallest third-level cache, NUMA node or package that holds all these processors, or else the whole host.
hwloc_obj_t domain_of(const Topology& topology, const CpuSet& place) {
    hwloc_obj_t object = hwloc_get_obj_covering_cpuset(topology.get(), place.get());
    if (!object) return hwloc_get_root_obj(topology.get());
    while (object->parent && !bounds_a_domain(object)) object = object->parent;
    return object;
}

std::uint64_t cache_share_of(const Topology& topology, std::span<const CpuSet> places) {
    CpuSet used;
    for (const CpuSet& place : places) used.add(place.get());
    for (const hwloc_obj_type_t level : {HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE}) {
        std::uint64_t bytes = 0;
        for (hwloc_obj_t cache : topology.objects(level))
            if (used.overlaps(cache->cpuset)) bytes += cache->attr->cache.size;
        if (bytes != 0) return bytes / places.size();
    }
    return 0;
}

std::vector<int> choose_leaders(const Topology* topology, std::span<const CpuSet> places, const Wishes& wishes) {
    std::vector<int> leaders(places.size(), 0);
    if (places.size() <= most_ranks_without_groups) return leaders;
    // Each step costs a rank that shares its core a turn on it, which is far more than reading everybody's post.
    const int limit = wishes.oversubscribed ? static_cast<int>(places.size()) : wishes.group_size;
    struct Group {
        int leader, size;
    };
    std::map<hwloc_obj_t, Group> filling;
    for (int rank = 0; rank < std::ssize(places); ++rank) {
        Group& group = filling[topology ? domain_of(*topology, places[rank]) : nullptr];
        if (group.size == 0 || group.size == limit) group = {rank, 0};
        ++group.size;
        leaders[rank] = group.leader;
    }
    return leaders;
}

} // namespace

Plan make_plan(const Topology* topology, std::span<const CpuSet> places, const Wishes& wishes) {
    const std::uint64_t share = topology ? cache_share_of(*topology, places) : 0;
    const std::uint64_t suited =
        share == 0 ? largest_piece
                   : std::clamp(std::bit_floor(share / pieces_per_cache_share), smallest_piece, largest_piece);
    const std::uint64_t piece = wishes.piece != 0 ? Segment::round_up(wishes.piece, Segment::piece_unit) : suited;
    return {{piece, share, wishes.pair_limit, wishes.oversubscribed}, choose_leaders(topology, places, wishes)};
}

} // namespace shunt::coll::sm
