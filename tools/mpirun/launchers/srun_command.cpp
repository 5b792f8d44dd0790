#include "tools/mpirun/launchers/srun_command.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <numeric>

#include "framework/parameter/parameter.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "tools/mpirun/launchers/forwarding.hpp"
#include "tools/mpirun/options/slurm_hosts.hpp"
#include "tools/mpirun/placement/placement.hpp"

namespace shunt::launch {
namespace {

// What srun --mpi=list prints, which before Slurm 22.05 is on standard error.
std::string list_of_plugins(const std::string& srun) {
    const std::string command = shell_line({srun, "--mpi=list"}) + " 2>&1 </dev/null";
    const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "re"), pclose); // NOLINT(cert-env33-c)
    std::string text;
    for (int letter = 0; pipe && (letter = std::fgetc(pipe.get())) != EOF;) text += static_cast<char>(letter);
    return text;
}

std::string choose_plugin(const std::string& srun) {
    const auto is_pmix = [](const std::string& name) { return name == "pmix" || name.starts_with("pmix_v"); };
    if (std::string chosen = environment_variable("SLURM_MPI_TYPE"); is_pmix(chosen) || chosen == "pmi2") return chosen;
    const std::string list = list_of_plugins(srun);
    if (list.find("types are") == std::string::npos) return "pmix"; // srun itself will say what is wrong with it
    Words names; // each line ends with one, or with several that have commas between them
    for (const std::string& line : split_list(list, '\n')) append(names, split_list(line.substr(line.rfind(':') + 1)));
    if (std::ranges::count(names, "pmix") != 0) return "pmix";
    if (const auto version = std::ranges::find_if(names, is_pmix); version != names.end()) return *version;
    if (std::ranges::count(names, "pmi2") != 0) return "pmi2";
    throw Error(Status::bad_input,
                "this job is for srun, but srun --mpi=list shows neither pmix nor pmi2. Have one of "
                "them installed, or give --mca mpirun_launcher hydra, prterun or orterun");
}

// Returns the number of ranks, or 0 to leave that to srun.
int add_srun_hosts(Words& words, const Options& options) {
    Words names;
    int ranks = 0;
    for (const Application& application : options.applications) {
        append(names, application.rank_hosts);
        ranks += application.ranks;
    }
    const Placement placement = Placement::requested();
    if (!names.empty()) {
        std::string list = join(names, ",");
        if (list.size() > longest_word) list = file_in_memory(join(names, "\n") + '\n');
        append(words, {"--distribution=arbitrary", "--nodelist=" + list});
        return ranks;
    }
    if (placement.units_per_rank > 0) words.push_back(format("--cpus-per-task=%d", placement.units_per_rank));
    if (placement.ranks_per_host > 0) {
        words.push_back(format("--ntasks-per-node=%d", placement.ranks_per_host));
        const int nodes = parse_count(environment_variable("SLURM_JOB_NUM_NODES")).value_or(0);
        if (ranks == 0) ranks = nodes * placement.ranks_per_host;
    } else if (placement.across_hosts) {
        words.emplace_back("--distribution=cyclic");
    }
    return ranks;
}

// srun passes its whole environment on, so only what differs from that is left to set.
Words assignments_of(const Application& application, const Options& options, const Environment& of_launcher) {
    Words exports = exports_of(application, options, of_launcher);
    std::erase_if(exports, [](const std::string& entry) { return entry.find('=') == std::string::npos; });
    return exports;
}

// A shell script that becomes the right part of "a : b" for its task. srun's own --multi-prog cannot vary the folder
// or the environment.
std::string script_for_parts(const Options& options, const Environment& of_launcher) {
    std::string script;
    int end = 0;
    for (const Application& application : options.applications) {
        std::string part = "exec " + shell_line(command_of(application));
        if (const Words assignments = assignments_of(application, options, of_launcher); !assignments.empty())
            part.insert(0, "export " + shell_line(assignments) + " && ");
        if (!application.folder.empty()) part.insert(0, shell_line({"cd", application.folder}) + " && ");
        end += application.ranks;
        const bool is_last = &application == &options.applications.back();
        script += is_last ? part : format("if [ $SLURM_PROCID -lt %d ]; then %s; exit; fi; ", end, part.c_str());
    }
    return script;
}

long long allocated_processors() {
    const std::vector<int> counts = slurm_counts("SLURM_JOB_CPUS_PER_NODE");
    return std::accumulate(counts.begin(), counts.end(), 0LL);
}

// Whether the user has told Slurm how to bind, and mpirun nothing. Inside a step, the variable is srun's own report.
bool is_bound_by_slurm(const Options& options) {
    const auto places = [](const auto& setting) {
        return is_placement_parameter(setting.first) && setting.first != "hwloc_base_report_bindings";
    };
    return !environment_variable("SLURM_CPU_BIND").empty() && environment_variable("SLURM_CPU_BIND_TYPE").empty() &&
           options.rank_slots.empty() && std::ranges::none_of(user_settings(), places);
}

} // namespace

void plan_srun(Child& child, const Options& options) {
    Words& words = child.arguments;
    append(words, {"--mpi=" + choose_plugin(child.program), "--kill-on-bad-exit", "--export=ALL"});
    const int ranks = add_srun_hosts(words, options);
    if (ranks > 0) words.push_back(format("--ntasks=%d", ranks));
    if (ranks > allocated_processors() || !options.applications.front().hosts.empty())
        words.emplace_back("--overcommit");
    if (ranks > 0 && ranks < parse_count(environment_variable("SLURM_JOB_NUM_NODES")).value_or(0)) {
        words.push_back(format("--nodes=1-%d", ranks));
    }
    if (is_bound_by_slurm(options))
        child.environment["SHUNT_MCA_hwloc_base_binding_policy"] = "none";
    else
        words.emplace_back("--cpu-bind=none"); // the starters bind
    if (options.quiet) words.emplace_back("--quiet");
    words.emplace_back(options.first_rank_reads_input ? "--input=0" : "--input=none");

    const Application& first = options.applications.front();
    const bool plain = options.applications.size() == 1 && first.folder.empty() &&
                       assignments_of(first, options, child.environment).empty();
    append(words, plain ? command_of(first) : Words{"/bin/sh", "-c", script_for_parts(options, child.environment)});
}

} // namespace shunt::launch
