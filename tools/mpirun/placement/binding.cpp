#include "tools/mpirun/placement/binding.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "tools/mpirun/placement/rankfile.hpp"

namespace shunt::launch {
namespace {

using Objects = std::vector<hwloc_obj_t>;

// A level that this host lacks stands for the nearest that it has.
Objects objects_at(const Topology& topology, hwloc_obj_type_t type) {
    Objects objects = topology.objects(type);
    if (!objects.empty()) return objects;
    if (type == HWLOC_OBJ_CORE) return topology.objects(HWLOC_OBJ_PU);
    const bool per_core = type == HWLOC_OBJ_L1CACHE || type == HWLOC_OBJ_L2CACHE;
    return objects_at(topology, per_core ? HWLOC_OBJ_CORE : HWLOC_OBJ_MACHINE);
}

Objects overlapping(Objects objects, hwloc_const_bitmap_t processors) {
    std::erase_if(objects, [&](hwloc_obj_t each) { return hwloc_bitmap_intersects(each->cpuset, processors) == 0; });
    return objects;
}

CpuSet processors_of(const Objects& objects) {
    CpuSet processors;
    for (hwloc_obj_t object : objects) processors.add(object->cpuset);
    return processors;
}

// An empty list stands for all. `asker` and `kind` are for the message.
Objects numbered(const Objects& all, const std::vector<int>& numbers, const std::string& asker, const char* kind) {
    Objects chosen;
    for (const std::size_t number : numbers) {
        if (number >= all.size()) {
            throw Error(Status::bad_input,
                        format("%s names %s %zu, but the last that the job may use there on %s is %zu. Count from 0, "
                               "and only those that it may use",
                               asker.c_str(), kind, number, this_host_name().c_str(), all.size() - 1));
        }
        chosen.push_back(all[number]);
    }
    return numbers.empty() ? all : chosen;
}

hwloc_obj_type_t unit_level(const Placement& placement) {
    return placement.units_are_threads ? HWLOC_OBJ_PU : HWLOC_OBJ_CORE;
}

const char* unit_name(const Placement& placement) {
    return placement.units_are_threads ? "hardware thread" : "core";
}

Objects units_of(const Topology& topology, const Placement& placement) {
    return numbered(objects_at(topology, unit_level(placement)), placement.unit_list, "--cpu-set",
                    unit_name(placement));
}

// The cores or threads of one object that ranks are mapped by.
class Domain {
public:
    explicit Domain(Objects units) : units_(std::move(units)) {}

    // Starts again from the first when all are taken.
    const hwloc_obj& next_shared() { return *units_[next_++ % units_.size()]; }

    const hwloc_obj* next_free(const Claim& claim) {
        while (next_ < units_.size()) {
            if (const hwloc_obj* unit = units_[next_++]; claim(*unit)) return unit;
        }
        return nullptr;
    }

private:
    Objects units_;
    std::size_t next_ = 0;
};

std::vector<Domain> domains_of(const Topology& topology, const Placement& placement) {
    const Objects units = units_of(topology, placement);
    const bool consecutive = placement.map_by == unit_level(placement) && placement.ranks_per_object == 0;
    std::vector<Domain> domains;
    for (hwloc_obj_t object : objects_at(topology, consecutive ? HWLOC_OBJ_MACHINE : placement.map_by)) {
        if (Objects own = overlapping(units, object->cpuset); !own.empty()) domains.emplace_back(std::move(own));
    }
    return domains;
}

bool renumbers_within_host(const Placement& placement) {
    using Ranking = Placement::Ranking;
    return placement.ranking == Ranking::by_object || placement.ranking == Ranking::fill ||
           placement.ranking == Ranking::span;
}

std::vector<CpuSet> renumbered(const Topology& topology, const Placement& placement, std::vector<CpuSet> places) {
    const Objects objects = objects_at(topology, placement.rank_by);
    std::vector<std::size_t> turns(objects.size() + 1);
    std::map<std::pair<std::size_t, std::size_t>, CpuSet> ordered;
    for (CpuSet& place : places) {
        const std::size_t object =
            std::ranges::find_if(objects, [&](hwloc_obj_t each) { return place.overlaps(each->cpuset); }) -
            objects.begin();
        const std::size_t turn = turns[object]++;
        const bool fills = placement.ranking == Placement::Ranking::fill;
        ordered.emplace(fills ? std::pair(object, turn) : std::pair(turn, object), std::move(place));
    }
    places.clear();
    for (auto& [key, place] : ordered) places.push_back(std::move(place));
    return places;
}

// Unless the user has said how to bind, a rank gets a core for each of its threads, which would otherwise share one.
std::vector<int> units_of_ranks(const Placement& placement, const std::vector<Demand>& demands) {
    const bool by_threads = placement.binding == Placement::Binding::automatic && placement.units_per_rank == 0;
    std::vector<int> units;
    units.reserve(demands.size());
    for (const Demand& demand : demands)
        units.push_back(std::max(1, by_threads ? demand.threads : placement.units_per_rank));
    if (renumbers_within_host(placement)) units.assign(units.size(), std::ranges::max(units)); // any may get any place
    return units;
}

std::vector<CpuSet> place_by_policy(const Topology& topology, const Placement& placement,
                                    const std::vector<Demand>& demands, const Claim& claim) {
    const bool chosen = placement.binding == Placement::Binding::chosen;
    std::vector<Domain> domains = domains_of(topology, placement);
    std::vector<CpuSet> places;
    for (const int units : units_of_ranks(placement, demands)) {
        Domain& domain = domains[places.size() / std::max(1, placement.ranks_per_object) % domains.size()];
        CpuSet& processors = places.emplace_back();
        for (int count = 0; count < units; ++count) {
            const hwloc_obj* unit = chosen ? &domain.next_shared() : domain.next_free(claim);
            if (unit == nullptr) return {};
            processors.add(unit->cpuset);
            if (chosen) claim(*unit); // only so that other jobs keep away
        }
    }
    if (renumbers_within_host(placement)) places = renumbered(topology, placement, std::move(places));
    if (!chosen) return places;

    const Objects objects = objects_at(topology, placement.bind_to);
    const CpuSet allowed = processors_of(units_of(topology, placement));
    for (CpuSet& place : places) {
        place = processors_of(overlapping(objects, place.get()));
        hwloc_bitmap_and(place.get(), place.get(), allowed.get());
    }
    return places;
}

CpuSet place_by_slots(const Topology& topology, const Placement& placement, const std::string& slots,
                      const Claim& claim) {
    const std::string asker = "slot=" + slots + " in the rankfile";
    CpuSet processors;
    for (const SlotGroup& group : parse_slots(slots)) {
        Objects scopes = objects_at(topology, group.packages ? HWLOC_OBJ_PACKAGE : HWLOC_OBJ_MACHINE);
        if (group.packages) scopes = numbered(scopes, *group.packages, asker, "package");
        for (hwloc_obj_t scope : scopes) {
            const Objects units = overlapping(objects_at(topology, unit_level(placement)), scope->cpuset);
            for (hwloc_obj_t unit : numbered(units, group.units, asker, unit_name(placement))) {
                processors.add(unit->cpuset);
                claim(*unit);
            }
        }
    }
    return processors;
}

} // namespace

Topology usable_topology() {
    setenv("HWLOC_PLUGINS_PATH", "", 1); // they find only devices, and loading them takes longer than a small job
    Topology topology;
    if (hwloc_topology_is_thissystem(topology.get()) != 0) topology.restrict_to(CpuSet::affinity_of(0));
    return topology;
}

Capacity capacity_of(const Topology& topology, const Placement& placement) {
    const Objects units = units_of(topology, placement);
    const Objects objects = overlapping(objects_at(topology, placement.map_by), processors_of(units).get());
    return {std::max(1, static_cast<int>(units.size()) / std::max(1, placement.units_per_rank)),
            static_cast<int>(objects.size())};
}

int threads_of(const Application& application, int usual) {
    const auto found = application.exports.find("OMP_NUM_THREADS");
    if (found == application.exports.end()) return usual;
    return std::max(1, parse_count(trim(found->second.substr(0, found->second.find(',')))).value_or(1));
}

std::vector<CpuSet> place_ranks(const Topology& topology, const Placement& placement,
                                const std::vector<Demand>& demands, const Claim& claim) {
    if (placement.binding == Placement::Binding::none || demands.empty()) return {};
    if (demands.front().slots.empty()) return place_by_policy(topology, placement, demands, claim);
    std::vector<CpuSet> places;
    places.reserve(demands.size());
    for (const Demand& demand : demands) places.push_back(place_by_slots(topology, placement, demand.slots, claim));
    return places;
}

std::vector<hwloc_obj_t> units_among(const Topology& topology, const Placement& placement, const CpuSet& processors) {
    return overlapping(objects_at(topology, unit_level(placement)), processors.get());
}

CpuSet listed_processors(const Topology& topology, const Placement& placement) {
    return placement.unit_list.empty() ? CpuSet() : processors_of(units_of(topology, placement));
}

std::string describe_binding(const Topology& topology, const Placement& placement, const CpuSet& processors) {
    if (processors.count() == 0)
        return placement.binding == Placement::Binding::none ? "is not bound"
                                                             : "is not bound: there are too few free cores";
    CpuSet cores;
    for (hwloc_obj_t core : overlapping(objects_at(topology, HWLOC_OBJ_CORE), processors.get()))
        hwloc_bitmap_set(cores.get(), core->logical_index);
    return format("is bound to core%s %s (cpu%s %s)", cores.count() == 1 ? "" : "s", cores.text().c_str(),
                  processors.count() == 1 ? "" : "s", processors.text().c_str());
}

} // namespace shunt::launch
