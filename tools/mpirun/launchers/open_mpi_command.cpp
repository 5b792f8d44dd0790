#include "tools/mpirun/launchers/open_mpi_command.hpp"

#include <algorithm>
#include <map>

#include "framework/component/validation.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "tools/mpirun/launchers/forwarding.hpp"
#include "tools/mpirun/placement/placement.hpp"

namespace shunt::launch {
namespace {

// What stands between two colons of the launcher's command line.
struct Context {
    const Application* application;
    int ranks;
    std::string hosts;
};

// A way to tell the launcher mpirun's map.
struct Mapping {
    std::string policy;
    std::vector<Context> contexts;
};

std::string host_list(const std::vector<Host>& hosts, int least_slots = 1) {
    Words items;
    for (const Host& host : hosts) {
        const bool by_cores = host.one_per_core && least_slots == 1;
        items.push_back(host.name + ':' + (by_cores ? "*" : std::to_string(std::max(host.slots, least_slots))));
    }
    return join(items, ",");
}

// Whether the ranks go round the hosts, `each` to a host or else as many as it has slots, at most `rounds` times.
bool goes_round(const Words& rank_hosts, const std::vector<Host>& hosts, int each, int rounds = 1) {
    auto next = rank_hosts.begin();
    for (int round = 0; round < rounds; ++round) {
        for (const Host& host : hosts) {
            for (int count = 0; count < (each > 0 ? each : host.slots) && next != rank_hosts.end(); ++count) {
                if (*next++ != host.name) return false;
            }
        }
    }
    return next == rank_hosts.end();
}

// The launcher's policy that gives the same map for a list that all parts share, or "". Both launchers put their own
// host first, and where ranks do not come out even each has its own way.
std::string common_policy(const Options& options, int ranks_per_host) {
    const std::vector<Host>& hosts = options.applications.front().hosts;
    Words rank_hosts;
    for (const Application& application : options.applications) {
        if (&hosts_of(options, application) != &hosts) return "";
        append(rank_hosts, application.rank_hosts);
    }
    if (std::any_of(hosts.begin() + 1, hosts.end(), [](const Host& host) { return is_this_host(host.name); }))
        return "";
    const bool knows_slots = std::ranges::none_of(hosts, &Host::one_per_core);
    if (knows_slots && goes_round(rank_hosts, hosts, 0)) return "slot";
    if (options.applications.size() > 1) return "";
    if (ranks_per_host > 0 && goes_round(rank_hosts, hosts, ranks_per_host))
        return format("ppr:%d:node", ranks_per_host);

    const auto each = static_cast<int>(rank_hosts.size() / hosts.size());
    const auto [fewest, most] = std::ranges::minmax(hosts, {}, &Host::slots);
    if (!knows_slots || rank_hosts.size() % hosts.size() != 0) return "";
    if ((each <= fewest.slots || fewest.slots == most.slots) && goes_round(rank_hosts, hosts, 1, each)) return "node";
    return each > most.slots && fewest.slots == most.slots && goes_round(rank_hosts, hosts, each) ? "slot" : "";
}

// Parts that share a list of hosts fill its slots in turn. orterun sees to that, but prterun starts each part at the
// head of its list, so it gets only the part's share.
std::vector<Host> share_of_hosts(const Application& application) {
    std::vector<Host> share;
    for (const std::string& name : application.rank_hosts) {
        if (share.empty() || share.back().name != name) share.push_back({name, 0});
        ++share.back().slots;
    }
    return share;
}

// prterun cannot spawn after a sequential mapping. Its rankfile needs a slot on each line, which --bind-to none
// overrules.
Mapping rankfile_mapping(const Options& options) {
    std::vector<Host> hosts;
    std::map<std::string, std::size_t> positions;
    std::string lines;
    int rank = 0;
    for (const Application& application : options.applications) {
        for (const Host& host : application.hosts) {
            const auto [entry, is_new] = positions.emplace(host.name, hosts.size());
            if (is_new)
                hosts.push_back(host);
            else
                hosts[entry->second].slots += host.slots;
        }
        for (const std::string& name : application.rank_hosts)
            lines += format("rank %d=%s slot=0\n", rank++, name.c_str());
    }
    Mapping mapping{"rankfile:file=" + file_in_memory(lines), {}};
    for (const Application& part : options.applications)
        mapping.contexts.push_back({&part, part.ranks, host_list(hosts)});
    return mapping;
}

// For orterun, the host of each rank is listed. The free slots follow those of the last, so that there is room to
// spawn.
Mapping sequential_mapping(const Options& options) {
    // orterun drops the domain from the names of its hosts, and then does not find them here.
    const bool drops_domain = !user_settings().contains("orte_keep_fqdn_hostnames");
    const auto listed = [&](const std::string& name) {
        return drops_domain && !is_address(name) ? name.substr(0, name.find('.')) : name;
    };
    Mapping mapping{"seq", {}};
    std::map<std::string, int> used;
    for (const Application& application : options.applications) {
        mapping.contexts.push_back({&application, 0, ""});
        for (const std::string& name : application.rank_hosts) {
            if (mapping.contexts.back().hosts.size() > longest_word) mapping.contexts.push_back({&application, 0, ""});
            Context& context = mapping.contexts.back();
            context.hosts += (context.ranks++ == 0 ? "" : ",") + listed(name);
            ++used[name];
        }
    }
    std::string& last = mapping.contexts.back().hosts;
    for (const Application& application : options.applications) {
        for (const Host& host : application.hosts) {
            for (; used[host.name] < host.slots && last.size() < longest_word; ++used[host.name])
                last += ',' + listed(host.name);
        }
    }
    return mapping;
}

// The launcher's own policies are shorter, and tell it all the slots.
Mapping mapping_for(const Options& options, bool is_prterun) {
    const auto has_one_host = [&](const Application& part) { return hosts_of(options, part).size() == 1; };
    const bool is_trivial = options.rank_slots.empty() && std::ranges::all_of(options.applications, has_one_host);
    const int ranks_per_host = Placement::requested().ranks_per_host;
    Mapping mapping{is_trivial ? "slot" : common_policy(options, ranks_per_host), {}};
    if (mapping.policy.empty()) return is_prterun ? rankfile_mapping(options) : sequential_mapping(options);
    const bool takes_shares = is_prterun && !is_trivial && options.applications.size() > 1;
    for (const Application& part : options.applications) {
        const std::vector<Host> hosts = takes_shares ? share_of_hosts(part) : hosts_of(options, part);
        mapping.contexts.push_back(
            {&part, part.ranks, host_list(hosts, mapping.policy.starts_with("ppr") ? ranks_per_host : 1)});
    }
    return mapping;
}

// The starters bind. With ppr, permission to oversubscribe has prterun put every rank on the first host.
void add_placement(Words& words, const std::string& policy, bool is_prterun) {
    if (!is_prterun) words.emplace_back("--oversubscribe");
    const bool needs_permission = is_prterun && !policy.starts_with("ppr");
    append(words, {"--bind-to", "none", "--map-by", needs_permission ? policy + ":oversubscribe" : policy});
}

// prterun has new names for the parameters that orterun's users know.
std::string name_for_prterun(const std::string& name) {
    if (name == "oob_tcp_if_include" || name == "oob_tcp_if_exclude") return "prte_" + name.substr(8);
    if (name.starts_with("plm_rsh_")) return "plm_ssh_" + name.substr(8);
    return name.starts_with("orte_") ? "prte_" + name.substr(5) : name;
}

// Both launchers kill the job once nine keepalive probes of an idle connection have gone unanswered, which by default
// takes eight minutes. The ranks do not need that network, so give it twelve hours to be mended.
void add_patience_with_own_network(Words& words, const Options& options, bool is_prterun) {
    constexpr char interval[] = "oob_tcp_keepalive_intvl";
    if (user_settings().contains(interval) || std::ranges::count(options.for_prterun, interval) != 0) return;
    append(words, {is_prterun ? "--prtemca" : "--mca", interval, "4800"});
}

void add_launcher_parameters(Words& words, const Options& options, bool is_prterun) {
    for (const auto& [name, setting] : user_settings()) {
        if (!is_for_launcher(name)) continue;
        append(words, {is_prterun ? "--prtemca" : "--mca", is_prterun ? name_for_prterun(name) : name, setting.value});
    }
    for (const std::string& word : options.for_prterun)
        words.push_back(word == "--prtemca" && !is_prterun ? "--mca" : word);
}

} // namespace

void plan_open_mpi(Child& child, const Options& options, bool is_prterun) {
    Words& words = child.arguments;
    words.emplace_back("--allow-run-as-root");
    add_launcher_parameters(words, options, is_prterun);
    add_patience_with_own_network(words, options, is_prterun);
    const Mapping mapping = mapping_for(options, is_prterun);
    add_placement(words, mapping.policy, is_prterun);
    if (fault_tolerance.boolean()) append(words, {"--runtime-options", "recoverable,notifyerrors"});
    if (options.quiet) append(words, is_prterun ? Words{"--prtemca", "prte_execute_quiet", "1"} : Words{"--quiet"});
    if (!options.first_rank_reads_input) append(words, {"--stdin", "none"});
    for (const Context& context : mapping.contexts) {
        const Application& application = *context.application;
        if (&context != &mapping.contexts.front()) words.emplace_back(":");
        append(words, {"-n", std::to_string(context.ranks), "--host", context.hosts});
        if (!application.folder.empty()) append(words, {"--wdir", application.folder});
        for (const std::string& entry : exports_of(application, options, child.environment))
            append(words, {"-x", entry});
        append(words, command_of(application));
    }
}

} // namespace shunt::launch
