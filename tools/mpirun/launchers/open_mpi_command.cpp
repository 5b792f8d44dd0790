#include "tools/mpirun/launchers/open_mpi_command.hpp"

#include <algorithm>

#include "framework/component/validation.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "tools/mpirun/launchers/forwarding.hpp"

namespace shunt::launch {
namespace {

std::string host_list(const std::vector<Host>& hosts) {
    Words items;
    for (const Host& host : hosts)
        items.push_back(host.name + ':' + (host.one_per_core ? "*" : std::to_string(host.slots)));
    return join(items, ",");
}

// Parts that share a list of hosts fill its slots in turn. orterun sees to that, but prterun starts each part at the
// head of its list, so it gets only the part's share.
std::vector<Host> share_of_hosts(const Options& options, const Application& application) {
    const std::vector<Host>& all = hosts_of(options, application);
    long long first = 0, total = 0; // the slot of this part's first rank, and the ranks of all that share the list
    for (const Application& other : options.applications) {
        if (&other == &application) first = total;
        if (&hosts_of(options, other) == &all) total += other.ranks;
    }
    if (total == application.ranks || total > total_slots(all) || !mapping_policy.text().empty() ||
        std::ranges::any_of(all, &Host::one_per_core)) {
        return all;
    }
    std::vector<Host> share;
    for (const Host& host : all) {
        const long long slots = std::min<long long>(first + application.ranks, host.slots) - std::max(first, 0LL);
        if (slots > 0) share.push_back({host.name, static_cast<int>(slots)});
        first -= host.slots;
    }
    return share;
}

// With any policy but these two, permission to oversubscribe has prterun put every rank on the first host.
std::string mapping_for_prterun() {
    std::string mapping = lower_case(mapping_policy.text());
    if (mapping.empty() || mapping.starts_with(':')) mapping.insert(0, "slot");
    const bool keeps_to_slots = mapping.starts_with("slot") || mapping.starts_with("node");
    if (keeps_to_slots && mapping.find("oversubscribe") == std::string::npos) mapping += ":oversubscribe";
    return mapping;
}

void add_open_mpi_placement(Words& words, bool is_prterun) {
    if (!binding_policy.text().empty()) append(words, {"--bind-to", binding_policy.text()});
    const std::string mapping = is_prterun ? mapping_for_prterun() : mapping_policy.text();
    if (!is_prterun) words.emplace_back("--oversubscribe");
    if (!mapping.empty()) append(words, {"--map-by", mapping});
    if (report_bindings.boolean()) append(words, is_prterun ? Words{"--display", "bind"} : Words{"--report-bindings"});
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
        if (!is_launcher_parameter(name) || name.starts_with("hwloc_base_") || name == "rmaps_base_mapping_policy") {
            continue;
        }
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
    add_open_mpi_placement(words, is_prterun);
    if (fault_tolerance.boolean()) append(words, {"--runtime-options", "recoverable,notifyerrors"});
    if (options.tag_output) append(words, is_prterun ? Words{"--output", "tag"} : Words{"--tag-output"});
    if (!options.first_rank_reads_input) append(words, {"--stdin", "none"});
    for (const Application& application : options.applications) {
        if (&application != &options.applications.front()) words.emplace_back(":");
        if (application.ranks > 0) append(words, {"-n", std::to_string(application.ranks)});
        const std::vector<Host> hosts =
            is_prterun ? share_of_hosts(options, application) : hosts_of(options, application);
        if (!hosts.empty()) append(words, {"--host", host_list(hosts)});
        if (!application.folder.empty()) append(words, {"--wdir", application.folder});
        for (const std::string& entry : exports_of(application, options, child.environment))
            append(words, {"-x", entry});
        append(words, command_of(application));
    }
}

} // namespace shunt::launch
