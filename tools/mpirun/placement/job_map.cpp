#include "tools/mpirun/placement/job_map.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

using Counts = std::vector<int>; // one for each host
using Order = std::vector<int>;  // the index of each rank's host
using Ranking = Placement::Ranking;

constexpr int most_ranks = 1 << 24;

long long sum(const Counts& counts) {
    return std::accumulate(counts.begin(), counts.end(), 0LL);
}

// Gives each host its step in turn, passing over those that have their quota. When all have, it begins again.
Order deal(int ranks, const Counts& quotas, const Counts& steps) {
    Order order;
    Counts left = quotas;
    while (std::ssize(order) < ranks) {
        if (sum(left) == 0) left = quotas;
        for (std::size_t host = 0; host < left.size(); ++host) {
            const int count = std::min({steps[host], left[host], ranks - static_cast<int>(order.size())});
            order.insert(order.end(), count, static_cast<int>(host));
            left[host] -= count;
        }
    }
    return order;
}

Order mapped(int ranks, Counts quotas, const Counts& objects, const Placement& placement) {
    if (placement.spans_hosts) return deal(ranks, quotas, objects);
    if (placement.across_hosts) return deal(ranks, quotas, Counts(quotas.size(), 1));
    if (placement.ranks_per_host == 0 && placement.ranks_per_object == 0) {
        // Ranks that find no slot are shared out evenly, and each host's still have consecutive numbers.
        for (long long extra = 0, surplus = ranks - sum(quotas); extra < surplus; ++extra)
            ++quotas[extra % quotas.size()];
    }
    return deal(ranks, quotas, quotas);
}

Order numbered(const Order& order, const Counts& objects, Ranking ranking) {
    if (ranking == Ranking::as_mapped) return order;
    Counts counts(objects.size());
    for (const int host : order) ++counts[host];
    const Counts ones(counts.size(), 1);
    return deal(static_cast<int>(order.size()), counts,
                ranking == Ranking::by_host ? ones
                : ranking == Ranking::span  ? objects
                                            : counts);
}

bool processors_matter(const std::vector<Host>& hosts, long long ranks, const Placement& placement) {
    if (hosts.size() == 1 && ranks > 0) return false;
    if (placement.spans_hosts || placement.ranking == Ranking::span) return true;
    if (placement.ranks_per_host > 0) return false;
    return placement.ranks_per_object > 0 || std::ranges::any_of(hosts, &Host::one_per_core);
}

// Parts that share a list of hosts take its places one after another.
void map_parts(std::vector<Host>& hosts, const std::vector<Application*>& parts, bool needs_slots,
               const Placement& placement, const Survey& survey) {
    long long ranks = 0;
    for (const Application* part : parts) ranks += part->ranks;
    const bool is_mapped = !parts.front()->rank_hosts.empty();
    std::vector<Capacity> capacities(hosts.size());
    if ((!is_mapped && processors_matter(hosts, ranks, placement)) ||
        (needs_slots && std::ranges::any_of(hosts, &Host::one_per_core))) {
        capacities = survey(hosts);
        for (std::size_t host = 0; host < hosts.size(); ++host) {
            if (std::exchange(hosts[host].one_per_core, false)) hosts[host].slots = capacities[host].ranks;
        }
    }
    if (is_mapped) return;

    Counts quotas, objects;
    for (std::size_t host = 0; host < hosts.size(); ++host) {
        quotas.push_back(quota_of(hosts[host], capacities[host], placement));
        objects.push_back(capacities[host].objects);
    }
    if (ranks == 0) ranks = sum(quotas);
    if (ranks > most_ranks) throw Error(Status::bad_input, format("a job can have at most %d ranks", most_ranks));
    const Order order =
        numbered(mapped(static_cast<int>(ranks), quotas, objects, placement), objects, placement.ranking);
    auto next = order.begin();
    for (Application* part : parts) {
        if (part->ranks == 0) part->ranks = static_cast<int>(ranks);
        for (int count = 0; count < part->ranks; ++count) part->rank_hosts.push_back(hosts[*next++].name);
    }
}

std::string displayed_name(const std::string& host) {
    return is_this_host(host) ? this_host_name() : host;
}

} // namespace

void map_job(Options& options, const Placement& placement, const Survey& survey) {
    for (Application& owner : options.applications) {
        std::vector<Application*> parts;
        for (Application& part : options.applications) {
            if (&hosts_of(options, part) == &owner.hosts) parts.push_back(&part);
        }
        if (!parts.empty()) map_parts(owner.hosts, parts, options.display_allocation, placement, survey);
    }
}

int quota_of(const Host& host, const Capacity& capacity, const Placement& placement) {
    if (placement.ranks_per_host > 0) return placement.ranks_per_host;
    if (placement.ranks_per_object > 0) return placement.ranks_per_object * std::min(capacity.objects, 1 << 14);
    return host.one_per_core ? capacity.ranks : host.slots;
}

std::string map_line(int rank, const std::string& host, int local_rank, int part, const std::string& program) {
    return format("map: rank %d on %s, local rank %d, part %d: %s\n", rank, displayed_name(host).c_str(), local_rank,
                  part, program.substr(program.rfind('/') + 1).c_str());
}

std::string describe_map(const Options& options) {
    std::string text;
    std::map<std::string, int> local_ranks;
    int rank = 0, part = 0;
    for (const Application& application : options.applications) {
        for (const std::string& host : application.rank_hosts)
            text += map_line(rank++, host, local_ranks[host_key(host)]++, part, application.command[0]);
        ++part;
    }
    return text;
}

std::string describe_allocation(const Options& options) {
    std::vector<Host> hosts;
    std::map<std::string, std::size_t> positions;
    for (const Application& application : options.applications) {
        for (const Host& host : application.hosts) {
            const auto [entry, is_new] = positions.emplace(host_key(host.name), hosts.size());
            if (is_new) hosts.push_back({displayed_name(host.name), 0});
            hosts[entry->second].slots += host.slots;
        }
    }
    std::string text;
    for (const Host& host : hosts) text += format("allocation: %s slots=%d\n", host.name.c_str(), host.slots);
    return text;
}

} // namespace shunt::launch
