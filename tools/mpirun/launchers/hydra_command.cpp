#include "tools/mpirun/launchers/hydra_command.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "framework/parameter/parameter.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/pmi/process_mapping.hpp"
#include "tools/mpirun/launchers/forwarding.hpp"
#include "tools/mpirun/launchers/hydra_watch.hpp"

namespace shunt::launch {
namespace {

[[noreturn]] void refuse(const std::string& what) {
    throw Error(Status::bad_input, format("this job is for Hydra, which has nothing like %s. Leave that out, or give "
                                          "--mca mpirun_launcher prterun or orterun",
                                          what.c_str()));
}

// As with Open MPI's launchers, it may be a list such as "ssh : rsh". Hydra gives options to "ssh", and none to "rsh".
void add_agent(Words& words, const std::string& agents) {
    for (const std::string& agent : split_list(agents, ':')) {
        if (agent.find(' ') != std::string::npos) refuse("an agent with arguments (" + agent + ')');
        const bool is_path = agent.find('/') != std::string::npos;
        if (const auto program = is_path ? agent : find_on_path(agent, environment_variable("PATH")))
            return append(words, {"-launcher", program->ends_with("/ssh") ? "ssh" : "rsh", "-launcher-exec", *program});
    }
    throw Error(Status::bad_input,
                format("the agent '%s', which is to reach the other hosts, is not on PATH", agents.c_str()));
}

// Settings in the environment and in the usual files are for whichever launcher understands them.
void add_launcher_parameters(Words& words, const Options& options) {
    if (!options.for_prterun.empty()) refuse(options.for_prterun.front());
    bool has_agent = false, has_interface = false;
    for (const auto& [name, setting] : user_settings()) {
        if (!is_for_launcher(name)) continue;
        const std::string& value = setting.value;
        const bool is_one_interface = !value.empty() && value.find_first_of(",/") == std::string::npos;
        if (name == "plm_rsh_agent" || name == "plm_ssh_agent") {
            if (!std::exchange(has_agent, true)) add_agent(words, value);
        } else if ((name == "oob_tcp_if_include" || name == "prte_if_include") && is_one_interface) {
            if (!std::exchange(has_interface, true)) append(words, {"-iface", value});
        } else if (options.settings.contains(name)) {
            refuse(join({"--mca", name, value}, " "));
        }
    }
}

// Hydra fills the list in order, and then begins again. Intel's heeds a number for each host only in a file.
void add_hosts_of_ranks(Child& child, const Words& hosts) {
    const Words round = pmi::first_round_of(hosts);
    const auto end_of_run = [&](auto run) {
        return std::find_if(run, round.end(), [&](const std::string& host) { return host != *run; });
    };
    const std::ptrdiff_t per_host = end_of_run(round.begin()) - round.begin();
    Words names;
    std::string lines;
    bool is_even = true;
    for (auto run = round.begin(); run != round.end(); run = end_of_run(run)) {
        const std::ptrdiff_t ranks = end_of_run(run) - run;
        const bool ends_job = end_of_run(run) == round.end() && round.size() == hosts.size();
        is_even = is_even && (ranks == per_host || (ends_job && ranks < per_host));
        names.push_back(*run);
        lines += *run + ':' + std::to_string(ranks) + '\n';
    }
    const bool has_repeats = std::set(names.begin(), names.end()).size() < names.size();
    if (has_repeats) child.environment["SHUNT_MCA_mpi_pmi_trust_mapping"] = "false";
    if (is_even && !has_repeats)
        append(child.arguments, {"-hosts", join(names, ","), "-ppn", std::to_string(per_host)});
    else
        append(child.arguments, {"-machinefile", file_in_memory(lines)});
    child.environment["I_MPI_JOB_RESPECT_PROCESS_PLACEMENT"] = "off"; // or Intel's would ask the batch system
}

// Hydra passes its whole environment on, so only what differs from that is left to set.
void add_part(Child& child, const Options& options, const Application& application) {
    Words& words = child.arguments;
    append(words, {"-n", std::to_string(application.ranks)});
    if (!application.folder.empty()) append(words, {"-wdir", application.folder});
    for (const std::string& entry : exports_of(application, options, child.environment)) {
        if (const std::size_t equals = entry.find('='); equals != std::string::npos)
            append(words, {"-env", entry.substr(0, equals), entry.substr(equals + 1)});
    }
    append(words, command_of(application));
}

} // namespace

bool is_hydra(const std::string& program) {
    std::error_code missing;
    return std::filesystem::canonical(program, missing).filename() == hydra_program;
}

void plan_hydra(Child& child, const Options& options) {
    child.environment["I_MPI_PIN"] = "off"; // Intel's binds ranks unless it is told not to
    child.environment[hydra_watch_variable] = options.quiet ? "quiet" : "1";
    add_launcher_parameters(child.arguments, options);
    append(child.arguments, {"-bind-to", "none"}); // the starters bind

    Words hosts;
    for (const Application& application : options.applications) append(hosts, application.rank_hosts);
    add_hosts_of_ranks(child, hosts);
    for (const Application& application : options.applications) {
        if (&application != &options.applications.front()) child.arguments.emplace_back(":");
        add_part(child, options, application);
    }
}

} // namespace shunt::launch
