#include "runtime/mpirun/handoff.hpp"

#include <algorithm>
#include <cstdlib>

#include "framework/diagnostics.hpp"
#include "framework/review.hpp"
#include "framework/status.hpp"
#include "framework/text.hpp"
#include "runtime/launch_parameters.hpp"
#include "runtime/mpirun/binding.hpp"
#include "runtime/mpirun/keeper.hpp"

namespace shunt::launch {
namespace {

using Words = std::vector<std::string>;

void append(Words& words, const Words& more) {
    words.insert(words.end(), more.begin(), more.end());
}

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::string base_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

std::string shell_word(const std::string& word) {
    constexpr char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@";
    if (!word.empty() && word.find_first_not_of(plain) == std::string::npos) return word;
    std::string quoted = "'";
    for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    return quoted + '\'';
}

std::string shell_line(Words words) {
    for (std::string& word : words) word = shell_word(word);
    return join(words, " ");
}

// Each part's own, or else the first's.
const std::vector<Host>& hosts_of(const Options& options, const Application& application) {
    return application.hosts.empty() ? options.applications.front().hosts : application.hosts;
}

// The name or path of the launcher to use, or "" for none.
std::string choose_launcher(const Options& options) {
    if (std::string chosen = launcher.text(); !chosen.empty()) return chosen == "none" ? "" : chosen;
    bool named = false;
    bool remote = false;
    for (const Application& application : options.applications) {
        for (const Host& host : application.hosts) {
            named = true;
            remote = remote || !is_this_host(host.name);
        }
    }
    if (named && !remote) return "";
    // Inside a rank or a task of srun, the allocation is already in use.
    const bool in_step =
        !variable("PMIX_RANK").empty() || parse_count(variable("SLURM_STEP_NUM_TASKS")).value_or(0) > 1;
    if (!variable("SLURM_JOB_ID").empty() && (remote || !in_step)) return "srun";
    if (!remote) return "";
    for (const char* name : {"prterun", "orterun"}) {
        if (find_on_path(name, variable("PATH"))) return name;
    }
    throw Error(Status::bad_input,
                "starting ranks on other hosts needs prterun or orterun, and neither is on PATH. Install one on every "
                "host (on Debian or Ubuntu: apt-get install openmpi-bin), or run inside a Slurm allocation");
}

// The other hosts may lack this one's environment and files, so every setting travels as a variable.
Environment variables_to_forward(const Application& application, const Options& options) {
    Environment variables;
    for (const auto& [name, setting] : user_settings()) {
        if (is_launcher_parameter(name)) continue;
        for (const std::string& entry : environment_entries(name, setting)) set_entry(variables, entry);
    }
    for (const auto& [name, value] : application.exports) {
        const std::size_t marker = name.find("_MCA_");
        const bool is_parameter = name.starts_with("SHUNT_MCA_") || name.starts_with("OMPI_MCA_");
        const std::string parameter = is_parameter ? canonical_parameter_name(name.substr(marker + 5)) : "";
        const auto given = options.settings.find(parameter);
        if (given != options.settings.end() && given->second.source == Setting::Source::command_line) continue;
        variables[is_parameter && !is_launcher_parameter(parameter) ? "SHUNT_MCA_" + parameter : name] = value;
    }
    return variables;
}

// Open MPI's launchers read OMPI_MCA_* themselves, and Shunt's values would mean nothing or harm to them.
Environment environment_for_launcher() {
    Environment environment = current_environment();
    std::erase_if(environment, [](const auto& entry) {
        return entry.first.starts_with("OMPI_MCA_") && !is_launcher_parameter(entry.first.substr(9));
    });
    return environment;
}

std::string host_list(const std::vector<Host>& hosts) {
    Words items;
    for (const Host& host : hosts) items.push_back(format("%s:%d", host.name.c_str(), host.slots));
    return join(items, ",");
}

// The program is found here if it can be, because ssh gives the other hosts another PATH.
Words command_of(const Application& application) {
    Words command = application.command;
    try {
        command[0] = find_program(application, current_environment());
    } catch (const CannotRun&) {
        return command; // it may exist only there
    }
    return command;
}

void add_open_mpi_placement(Words& words, bool is_prterun) {
    if (!binding_policy.text().empty()) append(words, {"--bind-to", binding_policy.text()});
    std::string mapping = mapping_policy.text();
    if (is_prterun && lower_case(mapping).find("oversubscribe") == std::string::npos) mapping += ":OVERSUBSCRIBE";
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

void plan_open_mpi(Child& child, const Options& options, bool is_prterun) {
    Words& words = child.arguments;
    words.emplace_back("--allow-run-as-root");
    add_launcher_parameters(words, options, is_prterun);
    add_open_mpi_placement(words, is_prterun);
    if (options.tag_output) append(words, is_prterun ? Words{"--output", "tag"} : Words{"--tag-output"});
    if (!options.first_rank_reads_input) append(words, {"--stdin", "none"});
    for (const Application& application : options.applications) {
        if (&application != &options.applications.front()) words.emplace_back(":");
        if (application.ranks > 0) append(words, {"-n", std::to_string(application.ranks)});
        if (const auto& hosts = hosts_of(options, application); !hosts.empty())
            append(words, {"--host", host_list(hosts)});
        if (!application.folder.empty()) append(words, {"--wdir", application.folder});
        // Through env, because the launchers' own -x treats ; and = in a value, and each part's variables, unalike.
        words.emplace_back("/usr/bin/env");
        for (const auto& [name, value] : variables_to_forward(application, options))
            words.push_back(join({name, value}, "="));
        append(words, command_of(application));
    }
}

// The host of each rank, filling slots in order, or one rank to each in turn.
Words hosts_of_ranks(const std::vector<Host>& hosts, int ranks, const Placement& placement) {
    Words round;
    for (const Host& host : hosts) {
        const bool per_host = placement.ranks_per_object > 0 && placement.map_by == HWLOC_OBJ_MACHINE;
        round.insert(round.end(),
                     per_host                 ? placement.ranks_per_object
                     : placement.across_hosts ? 1
                                              : host.slots,
                     host.name);
    }
    if (ranks == 0) ranks = placement.ranks_per_object > 0 ? static_cast<int>(round.size()) : total_slots(hosts);
    Words names;
    for (int rank = 0; rank < ranks; ++rank) names.push_back(round[rank % round.size()]);
    return names;
}

void add_srun_binding(Words& words, const Placement& placement) {
    std::string level;
    if (placement.binding == Placement::Binding::none) level = "none";
    if (placement.binding == Placement::Binding::chosen) {
        const bool narrow = placement.bind_to == HWLOC_OBJ_CORE || placement.bind_to == HWLOC_OBJ_L1CACHE ||
                            placement.bind_to == HWLOC_OBJ_L2CACHE;
        level = placement.bind_to == HWLOC_OBJ_PU         ? "threads"
                : narrow                                  ? "cores"
                : placement.bind_to == HWLOC_OBJ_NUMANODE ? "ldoms"
                                                          : "sockets";
    }
    const Words parts = split_list((report_bindings.boolean() ? "verbose," : "") + level);
    if (!parts.empty()) words.push_back("--cpu-bind=" + join(parts, ","));
    if (placement.units_per_rank > 0) words.push_back(format("--cpus-per-task=%d", placement.units_per_rank));
}

// Returns the number of ranks, or 0 to leave that to srun.
int add_srun_hosts(Words& words, const Options& options, const Placement& placement) {
    Words names;
    int ranks = 0;
    for (const Application& application : options.applications) {
        const std::vector<Host>& hosts = hosts_of(options, application);
        if (!hosts.empty()) append(names, hosts_of_ranks(hosts, application.ranks, placement));
        ranks += application.ranks;
    }
    if (!names.empty()) {
        if (static_cast<int>(names.size()) < ranks) {
            throw Error(Status::bad_input, "with srun, give --host to the first program or to none");
        }
        append(words, {"--distribution=arbitrary", "--nodelist=" + join(names, ",")});
        return static_cast<int>(names.size());
    }
    if (placement.ranks_per_object > 0) {
        const char* level = placement.map_by == HWLOC_OBJ_MACHINE ? "node"
                            : placement.map_by == HWLOC_OBJ_CORE  ? "core"
                                                                  : "socket";
        words.push_back(format("--ntasks-per-%s=%d", level, placement.ranks_per_object));
        const int nodes = parse_count(variable("SLURM_JOB_NUM_NODES")).value_or(0);
        if (ranks == 0 && placement.map_by == HWLOC_OBJ_MACHINE) ranks = nodes * placement.ranks_per_object;
    } else if (placement.across_hosts) {
        words.emplace_back("--distribution=cyclic");
    }
    return ranks;
}

// A shell script that becomes the right part of "a : b" for its task. srun's own --multi-prog cannot vary the folder.
std::string script_for_parts(const Options& options) {
    std::string script;
    int end = 0;
    for (std::size_t part = 0; part < options.applications.size(); ++part) {
        const Application& application = options.applications[part];
        Words command = {"exec", "env", format("SHUNT_APPNUM=%zu", part)};
        for (const auto& [name, value] : variables_to_forward(application, options))
            command.push_back(join({name, value}, "="));
        append(command, command_of(application));
        end += application.ranks;
        const std::string enter =
            application.folder.empty() ? "" : shell_line({"cd", application.folder}) + " || exit; ";
        script +=
            format("if [ \"$SLURM_PROCID\" -lt %d ]; then %s%s; fi; ", end, enter.c_str(), shell_line(command).c_str());
    }
    return script + "exit 1";
}

void plan_srun(Child& child, const Options& options) {
    const Placement placement = Placement::requested();
    Words& words = child.arguments;
    append(words, {"--mpi=pmix", "--kill-on-bad-exit", "--export=ALL"});
    const int ranks = add_srun_hosts(words, options, placement);
    if (ranks > 0) words.push_back(format("--ntasks=%d", ranks));
    if (ranks > parse_count(variable("SLURM_NTASKS")).value_or(0)) words.emplace_back("--overcommit");
    if (ranks > 0 && ranks < parse_count(variable("SLURM_JOB_NUM_NODES")).value_or(0)) {
        words.push_back(format("--nodes=1-%d", ranks));
    }
    add_srun_binding(words, placement);
    if (options.tag_output) words.emplace_back("--label");
    words.emplace_back(options.first_rank_reads_input ? "--input=0" : "--input=none");
    if (options.applications.size() > 1) return append(words, {"/bin/sh", "-c", script_for_parts(options)});

    const Application& application = options.applications.front();
    if (!application.folder.empty()) words.push_back("--chdir=" + application.folder);
    for (const auto& [name, value] : variables_to_forward(application, options)) child.environment[name] = value;
    append(words, command_of(application));
}

class HandedJob final : public Keeper {
public:
    HandedJob(const Options& options, const Child& child, Descriptor lifeline) : Keeper(options, std::move(lifeline)) {
        treat_as_launchers();
        adopt(start_child(child));
    }

private:
    void review(const std::vector<Exit>& exits) override {
        for (const Exit& exit : exits) {
            fail(shell_status(exit.wait_status), "");
            end_job(SIGTERM);
        }
    }

    void say(const std::string& message) override { report(message); }
};

} // namespace

std::optional<Child> plan_handoff(const Options& options) {
    const std::string chosen = choose_launcher(options);
    if (chosen.empty()) return std::nullopt;
    const std::string kind = base_name(chosen);
    if (kind != "srun" && kind != "prterun" && !kind.starts_with("orterun")) {
        launcher.reject("prterun, orterun or srun, a path that ends in one of these, or none");
    }
    const auto program = kind == chosen ? find_on_path(chosen, variable("PATH")) : chosen;
    if (!program) {
        throw Error(Status::bad_input, format("this job is for %s, which is not on PATH. Install it, or give --mca "
                                              "mpirun_launcher none to run on this host alone",
                                              chosen.c_str()));
    }
    // By its bare name where possible: a path tells Open MPI's launchers that the other hosts have them there too.
    Child child{*program, {chosen}, environment_for_launcher()};
    child.when_orphaned = SIGTERM;
    if (kind == "srun")
        plan_srun(child, options);
    else
        plan_open_mpi(child, options, kind == "prterun");
    return child;
}

std::string describe_handoff(const Child& child) {
    const Environment ours = current_environment();
    std::string line;
    for (const auto& [name, value] : child.environment) {
        const auto inherited = ours.find(name);
        if (inherited == ours.end() || inherited->second != value) line += name + '=' + shell_word(value) + ' ';
    }
    return line + shell_line(child.arguments);
}

int run_handoff(const Options& options, const Child& child, Descriptor lifeline) {
    return HandedJob(options, child, std::move(lifeline)).watch(-1);
}

} // namespace shunt::launch
