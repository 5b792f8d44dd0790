#include "tools/mpirun/placement/binding.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"

namespace shunt::launch {
namespace {

constexpr char level_names[] = "hwthread, core, l1cache, l2cache, l3cache, numa or package";

std::optional<hwloc_obj_type_t> parse_level(const std::string& name) {
    constexpr std::pair<const char*, hwloc_obj_type_t> levels[] = {
        {"hwthread", HWLOC_OBJ_PU},     {"core", HWLOC_OBJ_CORE},       {"l1cache", HWLOC_OBJ_L1CACHE},
        {"l2cache", HWLOC_OBJ_L2CACHE}, {"l3cache", HWLOC_OBJ_L3CACHE}, {"numa", HWLOC_OBJ_NUMANODE},
        {"package", HWLOC_OBJ_PACKAGE}, {"socket", HWLOC_OBJ_PACKAGE},  {"board", HWLOC_OBJ_MACHINE}};
    for (const auto& [known, type] : levels) {
        if (name == known) return type;
    }
    return std::nullopt;
}

std::vector<std::string> words_of(const Parameter& policy) {
    std::string text = lower_case(policy.text());
    std::replace(text.begin(), text.end(), ',', ':');
    return split_list(text, ':');
}

bool read_binding(Placement& placement) {
    for (const std::string& word : words_of(binding_policy)) {
        if (word == "none") {
            placement.binding = Placement::Binding::none;
        } else if (const auto level = parse_level(word)) {
            placement.binding = Placement::Binding::chosen;
            placement.bind_to = *level;
        } else if (word != "overload-allowed" && word != "if-supported") {
            return false;
        }
    }
    return true;
}

bool read_mapping(Placement& placement) {
    const std::vector<std::string> words = words_of(mapping_policy);
    for (std::size_t at = 0; at < words.size(); ++at) {
        const std::string& word = words[at];
        if (word == "ppr" && at + 2 < words.size()) {
            placement.ranks_per_object = parse_count(words[++at]).value_or(0);
            if (placement.ranks_per_object == 0) return false;
        } else if (word.starts_with("pe=")) {
            placement.units_per_rank = parse_count(word.substr(3)).value_or(0);
            if (placement.units_per_rank == 0) return false;
        } else if (const auto level = parse_level(word)) {
            placement.map_by = *level;
        } else if (word == "node") {
            placement.across_hosts = true;
        } else if (word == "hwtcpus") {
            placement.units_are_threads = true;
        } else if (word != "slot" && word != "oversubscribe" && word != "span") {
            return false;
        }
    }
    return true;
}

// A level that this host lacks stands for the nearest that it has.
std::vector<hwloc_obj_t> objects_at(const Topology& topology, hwloc_obj_type_t type) {
    std::vector<hwloc_obj_t> objects = topology.objects(type);
    if (!objects.empty()) return objects;
    if (type == HWLOC_OBJ_CORE) return topology.objects(HWLOC_OBJ_PU);
    const bool per_core = type == HWLOC_OBJ_L1CACHE || type == HWLOC_OBJ_L2CACHE;
    return objects_at(topology, per_core ? HWLOC_OBJ_CORE : HWLOC_OBJ_MACHINE);
}

std::vector<hwloc_obj_t> units_of(const Topology& topology, const Placement& placement) {
    return objects_at(topology, placement.units_are_threads ? HWLOC_OBJ_PU : HWLOC_OBJ_CORE);
}

// The cores or threads of one object that ranks are mapped by.
class Domain {
public:
    Domain(const std::vector<hwloc_obj_t>& units, const hwloc_obj& object) {
        std::copy_if(units.begin(), units.end(), std::back_inserter(units_),
                     [&](hwloc_obj_t unit) { return hwloc_bitmap_intersects(unit->cpuset, object.cpuset) != 0; });
    }

    // Starts again from the first when all are taken.
    const hwloc_obj& next_shared() { return *units_[next_++ % units_.size()]; }

    const hwloc_obj* next_free(const std::function<bool(const hwloc_obj&)>& claim) {
        while (next_ < units_.size()) {
            if (const hwloc_obj* unit = units_[next_++]; claim(*unit)) return unit;
        }
        return nullptr;
    }

private:
    std::vector<hwloc_obj_t> units_;
    std::size_t next_ = 0;
};

std::vector<Domain> domains_of(const Topology& topology, const Placement& placement) {
    const std::vector<hwloc_obj_t> units = units_of(topology, placement);
    const bool by_unit = placement.map_by == (placement.units_are_threads ? HWLOC_OBJ_PU : HWLOC_OBJ_CORE);
    const bool consecutive = by_unit && placement.ranks_per_object == 0;
    std::vector<Domain> domains;
    for (hwloc_obj_t object : objects_at(topology, consecutive ? HWLOC_OBJ_MACHINE : placement.map_by)) {
        domains.emplace_back(units, *object);
    }
    return domains;
}

CpuSet widen(const Topology& topology, const CpuSet& processors, hwloc_obj_type_t level) {
    CpuSet wide;
    for (hwloc_obj_t object : objects_at(topology, level)) {
        if (processors.overlaps(object->cpuset)) wide.add(object->cpuset);
    }
    return wide;
}

} // namespace

Placement Placement::requested() {
    Placement placement;
    if (!read_binding(placement)) binding_policy.reject(std::string("none, ") + level_names);
    if (!read_mapping(placement)) {
        mapping_policy.reject(
            format("slot, node, LEVEL or ppr:N:LEVEL, with or without :PE=CORES, where LEVEL is %s", level_names));
    }
    if (placement.bind_to == HWLOC_OBJ_PU || placement.map_by == HWLOC_OBJ_PU) placement.units_are_threads = true;
    return placement;
}

int natural_rank_count(const Topology& topology, const Placement& placement) {
    const auto objects = static_cast<int>(objects_at(topology, placement.map_by).size());
    if (placement.ranks_per_object > 0) return std::min(placement.ranks_per_object, 1 << 16) * objects;
    return std::max(1, static_cast<int>(units_of(topology, placement).size()) / std::max(1, placement.units_per_rank));
}

std::vector<CpuSet> place_ranks(const Topology& topology, const Placement& placement, int ranks,
                                const std::function<bool(const hwloc_obj&)>& claim) {
    if (placement.binding == Placement::Binding::none) return {};
    const bool chosen = placement.binding == Placement::Binding::chosen;
    const int units = std::clamp(placement.units_per_rank, 1, 1 << 16);
    std::vector<Domain> domains = domains_of(topology, placement);
    std::vector<CpuSet> sets;
    for (int rank = 0; rank < ranks; ++rank) {
        Domain& domain = domains[rank / std::max(1, placement.ranks_per_object) % domains.size()];
        CpuSet processors;
        for (int count = 0; count < units; ++count) {
            const hwloc_obj* unit = chosen ? &domain.next_shared() : domain.next_free(claim);
            if (unit == nullptr) return {};
            processors.add(unit->cpuset);
            if (chosen) claim(*unit); // only so that other jobs keep away
        }
        sets.push_back(chosen ? widen(topology, processors, placement.bind_to) : std::move(processors));
    }
    return sets;
}

bool CoreClaims::claim(const hwloc_obj& core) {
    const std::string name = format("shunt-cpu-%d", hwloc_bitmap_first(core.cpuset));
    sockaddr_un address{AF_UNIX, {}};
    name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
    Descriptor claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
    if (bind(claim.get(), reinterpret_cast<sockaddr*>(&address), length) != 0) return errno != EADDRINUSE;
    sockets_.push_back(std::move(claim));
    return true;
}

std::string describe_binding(const Topology& topology, const CpuSet& processors) {
    CpuSet cores;
    for (hwloc_obj_t core : objects_at(topology, HWLOC_OBJ_CORE)) {
        if (processors.overlaps(core->cpuset)) hwloc_bitmap_set(cores.get(), core->logical_index);
    }
    return format("core%s %s (cpu%s %s)", cores.count() == 1 ? "" : "s", cores.text().c_str(),
                  processors.count() == 1 ? "" : "s", processors.text().c_str());
}

} // namespace shunt::launch
