#include "tools/mpirun/options/allocation.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "framework/util/text_file.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "tools/mpirun/options/slurm_hosts.hpp"

namespace shunt::launch {
namespace {

enum class Format { file, names, names_and_counts };

struct Source {
    const char* variable;
    Format format;
};

// The first that is set counts. LSF sets all three of its own, but leaves LSB_HOSTS out of a large job.
constexpr Source sources[] = {
    {"PBS_NODEFILE", Format::file},               // a line for each slot
    {"PE_HOSTFILE", Format::file},                // "a 4 all.q@a UNDEFINED", a line for each host and queue
    {"LSB_MCPU_HOSTS", Format::names_and_counts}, // "a 4 b 4"
    {"LSB_DJOB_HOSTFILE", Format::file},          // a line for each slot
    {"LSB_HOSTS", Format::names},                 // "a a b b"
};

std::vector<Host> read_hosts(const Source& source) {
    const std::string value = environment_variable(source.variable);
    std::vector<Host> hosts;
    if (source.format == Format::file) {
        add_hostfile(hosts, value);
        for (Host& host : hosts) host.one_per_core = false;
        return hosts;
    }
    const std::vector<std::string> words = split_words(value);
    const std::size_t step = source.format == Format::names_and_counts ? 2 : 1;
    if (words.size() % step != 0) throw Error(Status::bad_input, "it must be pairs of a host and a count");
    std::vector<std::string> items;
    for (std::size_t at = 0; at < words.size(); at += step)
        items.push_back(step == 2 ? words[at] + ':' + words[at + 1] : words[at]);
    add_hosts(hosts, join(items, ","), "its value");
    return hosts;
}

// Only names are compared, since asking the resolver could take minutes.
class Allocation {
public:
    Allocation(const char* variable, std::vector<Host> hosts) : variable_(variable), hosts_(std::move(hosts)) {
        for (const Host& host : hosts_) slots_[short_host_name(host.name)] += host.slots;
    }

    const std::vector<Host>& hosts() const { return hosts_; }

    // A host that a hostfile names without a number has as many slots as were allocated on it.
    void admit(Host& host) const {
        const std::string name = short_host_name(host_key(host.name));
        auto found = slots_.find(name);
        // Sites name a host's other interfaces so: node7-ib0.
        if (const std::size_t dash = name.rfind('-');
            found == slots_.end() && dash != std::string::npos && std::isalpha(name[dash + 1]) != 0) {
            found = slots_.find(name.substr(0, dash));
        }
        if (found != slots_.end()) {
            if (std::exchange(host.one_per_core, false)) host.slots = found->second;
        } else if (!is_this_host(host.name) && !is_address(name) && !is_address(hosts_.front().name)) {
            throw Error(Status::bad_input,
                        format("%s is not among the hosts that %s gives to this batch job, which begin with %s. Name "
                               "only those, or unset that variable",
                               host.name.c_str(), variable_, hosts_.front().name.c_str()));
        }
    }

private:
    const char* variable_;
    std::vector<Host> hosts_;
    std::map<std::string, int> slots_; // by short name
};

const Source* find_source() {
    // Slurm may imitate PBS's variables. Inside a rank, the allocation is already in use.
    if (!environment_variable("SLURM_JOB_ID").empty() || !environment_variable("PMIX_RANK").empty() ||
        !environment_variable("SHUNT_RANK").empty())
        return nullptr;
    const auto is_set = [](const Source& source) { return !trim(environment_variable(source.variable)).empty(); };
    const Source* found = std::ranges::find_if(sources, is_set);
    return found == std::end(sources) ? nullptr : found;
}

// Ranks fill the hosts in order, so a small job needs only the first, and then no other launcher.
bool fits_on_first_host(const Options& options, const Host& first) {
    long long ranks = 0;
    for (const Application& application : options.applications) ranks += application.ranks;
    return ranks > 0 && ranks <= first.slots && mapping_policy.text().empty() && options.rankfile.empty() &&
           !options.display_allocation;
}

} // namespace

void apply_allocation(Options& options) {
    if (!options.rankfile.empty() && options.applications.front().hosts.empty())
        options.applications.front().hosts = slurm_hosts(); // for its lines to choose among
    const Source* source = find_source();
    if (source == nullptr || chosen_launcher.text() == "none") return;
    std::vector<Host>& first_hosts = options.applications.front().hosts;
    // Only the job's first host is sure to have the file.
    const bool lacks_file =
        source->format == Format::file && access(environment_variable(source->variable).c_str(), F_OK) != 0;
    if (lacks_file && !first_hosts.empty()) return;

    std::vector<Host> hosts;
    try {
        hosts = read_hosts(*source);
    } catch (const Error& error) {
        throw Error(Status::bad_input,
                    format("cannot read this batch job's hosts from %s: %s. If this is no batch job, "
                           "unset that variable",
                           source->variable, error.what()));
    }
    const Allocation allocation(source->variable, std::move(hosts));
    bool any_named = false;
    for (Application& application : options.applications) {
        for (Host& host : application.hosts) allocation.admit(host);
        any_named |= !application.hosts.empty();
    }
    if (!first_hosts.empty()) return;
    first_hosts = allocation.hosts(); // the first part's serve the others too
    if (!any_named && fits_on_first_host(options, first_hosts.front())) first_hosts.resize(1);
}

} // namespace shunt::launch
