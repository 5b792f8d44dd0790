#include "tools/mpirun/placement/placement.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"

namespace shunt::launch {
namespace {

constexpr char level_names[] = "hwthread, core, l1cache, l2cache, l3cache, numa or package";
constexpr int largest_number = 1 << 16; // of ranks, or of cores, on one host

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

int parse_positive(const std::string& text) {
    return std::min(parse_count(text).value_or(0), largest_number);
}

// Unbound ranks keep to the whole list of cores, which is what cpu-list means unless it is ordered.
bool read_binding(Placement& placement) {
    for (const std::string& word : words_of(binding_policy)) {
        if (word == "none" || word == "cpu-list") {
            placement.binding = Placement::Binding::none;
        } else if (const auto level = parse_level(word)) {
            placement.binding = Placement::Binding::chosen;
            placement.bind_to = *level;
        } else if (word == "ordered") {
            placement.binding = Placement::Binding::chosen;
            if (placement.units_are_threads) placement.bind_to = HWLOC_OBJ_PU;
        } else if (word != "overload-allowed" && word != "if-supported") {
            return false;
        }
    }
    return true;
}

bool read_ranks_per(Placement& placement, int count, const std::string& word) {
    const auto level = word == "node" || word == "slot" ? HWLOC_OBJ_MACHINE : parse_level(word);
    if (count == 0 || !level) return false;
    (*level == HWLOC_OBJ_MACHINE ? placement.ranks_per_host : placement.ranks_per_object) = count;
    if (*level != HWLOC_OBJ_MACHINE) placement.map_by = *level;
    return true;
}

bool read_mapping(Placement& placement) {
    const std::vector<std::string> words = words_of(mapping_policy);
    for (std::size_t at = 0; at < words.size(); ++at) {
        const std::string& word = words[at];
        if (word == "ppr" && at + 2 < words.size()) {
            if (!read_ranks_per(placement, parse_positive(words[at + 1]), words[at + 2])) return false;
            at += 2;
        } else if (word.starts_with("pe=")) {
            placement.units_per_rank = parse_positive(word.substr(3));
            if (placement.units_per_rank == 0) return false;
        } else if (word.starts_with("pe-list=")) {
            std::string list = word.substr(8);
            while (at + 1 < words.size() && std::isdigit(static_cast<unsigned char>(words[at + 1][0])) != 0)
                list += ',' + words[++at];
            placement.unit_list = parse_numbers(list).value_or(std::vector<int>());
            if (placement.unit_list.empty()) return false;
        } else if (const auto level = parse_level(word)) {
            placement.map_by = *level;
        } else if (word == "node") {
            placement.across_hosts = true;
        } else if (word == "span") {
            placement.spans_hosts = true;
        } else if (word == "hwtcpus" || word == "corecpus") {
            placement.units_are_threads = word == "hwtcpus";
        } else if (word != "slot" && word != "oversubscribe" && word != "ordered") {
            return false;
        }
    }
    return true;
}

bool read_ranking(Placement& placement) {
    using Ranking = Placement::Ranking;
    placement.rank_by = placement.map_by;
    for (const std::string& word : words_of(ranking_policy)) {
        if (const auto level = parse_level(word)) {
            placement.ranking = Ranking::by_object;
            placement.rank_by = *level;
        } else if (word == "slot" || word == "node") {
            placement.ranking = word == "slot" ? Ranking::by_slot : Ranking::by_host;
        } else if (word == "fill" || word == "span") {
            placement.ranking = word == "fill" ? Ranking::fill : Ranking::span;
        } else {
            return false;
        }
    }
    return true;
}

} // namespace

Placement Placement::requested() {
    Placement placement;
    placement.units_are_threads = threads_as_cores.boolean();
    if (!core_list.text().empty()) {
        const auto list = parse_numbers(core_list.text());
        if (!list) core_list.reject("a list of cores such as 0,2-3");
        placement.unit_list = *list;
    }
    if (!read_mapping(placement)) {
        mapping_policy.reject(
            format("slot, node, LEVEL or ppr:N:LEVEL, with or without :PE=CORES, where LEVEL is %s", level_names));
    }
    if (!read_binding(placement)) binding_policy.reject(std::string("none, ") + level_names);
    if (!read_ranking(placement))
        ranking_policy.reject(format("slot, node, fill, span, LEVEL or LEVEL:fill, where LEVEL is %s", level_names));
    if (placement.ranking == Ranking::span && placement.rank_by != placement.map_by)
        ranking_policy.reject("a span of the same level that --map-by names");
    if (placement.bind_to == HWLOC_OBJ_PU || placement.map_by == HWLOC_OBJ_PU) placement.units_are_threads = true;
    return placement;
}

bool is_placement_parameter(const std::string& name) {
    constexpr std::array names = {"hwloc_base_binding_policy",  "hwloc_base_cpu_list",
                                  "hwloc_base_report_bindings", "hwloc_base_use_hwthreads_as_cpus",
                                  "rmaps_base_mapping_policy",  "rmaps_base_ranking_policy"};
    return std::ranges::count(names, name) != 0;
}

std::optional<std::vector<int>> parse_numbers(const std::string& list) {
    std::vector<int> numbers;
    std::set<int> seen;
    for (const std::string& range : split_list(list)) {
        const std::size_t dash = range.find('-');
        const auto first = parse_count(trim(range.substr(0, dash))), last = parse_count(trim(range.substr(dash + 1)));
        if (!first || !last || *first > *last || *last > largest_number) return std::nullopt;
        for (int number = *first; number <= *last; ++number) {
            if (seen.insert(number).second) numbers.push_back(number);
        }
    }
    return numbers.empty() ? std::nullopt : std::optional(numbers);
}

} // namespace shunt::launch
