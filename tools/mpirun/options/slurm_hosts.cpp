#include "tools/mpirun/options/slurm_hosts.hpp"

#include <algorithm>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

constexpr int most_hosts = 1 << 20;

Error unreadable() {
    return {Status::bad_input,
            "cannot read this allocation's hosts from SLURM_JOB_NODELIST and SLURM_TASKS_PER_NODE. "
            "Name them with --host, or unset SLURM_JOB_ID if this is no job of Slurm"};
}

// From one item such as "rack[1-2]n[01-03,07]".
void expand(const std::string& item, std::vector<Host>& hosts) {
    const std::size_t open = item.find('['), close = item.find(']');
    if (hosts.size() > most_hosts || (open != close && (close == std::string::npos || close < open)))
        throw unreadable();
    if (open == std::string::npos) return hosts.push_back({item});
    for (const std::string& range : split_list(item.substr(open + 1, close - open - 1))) {
        const std::string first = range.substr(0, range.find('-'));
        const auto from = parse_count(first), to = parse_count(range.substr(range.find('-') + 1));
        if (!from || !to) throw unreadable();
        for (long long number = *from; number <= *to; ++number) {
            const std::string digits = format("%0*lld", static_cast<int>(first.size()), number);
            expand(item.substr(0, open) + digits + item.substr(close + 1), hosts);
        }
    }
}

} // namespace

std::vector<Host> slurm_hosts() {
    if (environment_variable("SLURM_JOB_ID").empty()) return {};
    std::string list = environment_variable("SLURM_JOB_NODELIST");
    bool in_brackets = false;
    for (char& c : list) {
        if (c == '[' || c == ']') in_brackets = c == '[';
        if (c == ',' && !in_brackets) c = ' ';
    }
    std::vector<Host> hosts;
    for (const std::string& item : split_list(list, ' ')) expand(item, hosts);
    const std::vector<int> tasks = slurm_counts("SLURM_TASKS_PER_NODE");
    if (hosts.empty() || tasks.empty() || tasks.size() > hosts.size() || std::ranges::count(tasks, 0) != 0)
        throw unreadable();
    hosts.resize(tasks.size()); // a job may have fewer tasks than hosts
    for (std::size_t host = 0; host < hosts.size(); ++host) hosts[host].slots = tasks[host];
    return hosts;
}

std::vector<int> slurm_counts(const char* variable) {
    std::vector<int> counts;
    for (const std::string& item : split_list(environment_variable(variable))) {
        const std::size_t times = item.find("(x");
        const std::string hosts = times == std::string::npos ? "1" : item.substr(times + 2, item.size() - times - 3);
        counts.insert(counts.end(), std::min(parse_count(hosts).value_or(1), most_hosts),
                      parse_count(item.substr(0, times)).value_or(0));
    }
    return counts;
}

} // namespace shunt::launch
