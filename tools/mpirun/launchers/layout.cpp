#include "tools/mpirun/launchers/layout.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "tools/mpirun/launchers/starter.hpp"
#include "tools/mpirun/launchers/starter_plan.hpp"
#include "tools/mpirun/options/slurm_hosts.hpp"
#include "tools/mpirun/placement/job_map.hpp"
#include "tools/mpirun/processes/coordinator.hpp"

namespace shunt::launch {
namespace {

// Each launcher may itself have been started by another, whose variables the ranks then have too.
const char* rank_variable_of(const Launcher& launcher) {
    switch (launcher.kind) {
    case Launcher::Kind::srun: return "SLURM_PROCID";
    case Launcher::Kind::hydra: return "PMI_RANK";
    default: return "PMIX_RANK";
    }
}

// Returns what the job has printed.
std::string run_survey(const Options& survey, const Launcher& launcher) {
    Child child = plan_handoff(survey, launcher);
    const Descriptor output(memfd_create("survey", MFD_CLOEXEC));
    if (!output) throw Error(Status::no_resources, "cannot make a file in memory: " + error_text(errno));
    child.streams[STDOUT_FILENO] = output.get();
    const int status = coordinate_first_job(Children::launcher, [&](Assignment assignment) {
        return reporting_errors([&] { return run_handoff(survey, child, std::move(assignment.lifeline)); });
    });
    if (status != 0)
        throw CannotRun{status, "the launch that counts the hosts' cores has failed, so the job has not started"};
    std::string text(std::max<off_t>(0, lseek(output.get(), 0, SEEK_END)), '\0');
    text.resize(std::max<ssize_t>(0, pread(output.get(), text.data(), text.size(), 0)));
    return text;
}

std::vector<Capacity> survey_hosts(const Options& options, const Launcher& launcher, const std::vector<Host>& hosts) {
    Application probe{.ranks = static_cast<int>(hosts.size()), .command = {"true"}};
    probe.exports = options.applications.front().exports;
    for (const Host& host : hosts) {
        probe.hosts.push_back({host.name});
        probe.rank_hosts.push_back(host.name);
    }
    Options survey{.applications = {probe},
                   .settings = options.settings,
                   .for_prterun = options.for_prterun,
                   .quiet = options.quiet,
                   .first_rank_reads_input = false,
                   .timeout = options.timeout,
                   .timeout_text = options.timeout_text};
    plan_starters(survey, rank_variable_of(launcher), StarterTask::survey);

    std::vector<Capacity> capacities(hosts.size(), {.ranks = 0});
    for (const std::string& line : split_list(run_survey(survey, launcher), '\n')) {
        const auto answer = parse_survey_line(line);
        if (answer && answer->first < probe.ranks) capacities[answer->first] = answer->second;
    }
    const auto silent = std::ranges::find(capacities, 0, &Capacity::ranks);
    if (silent == capacities.end()) return capacities;
    throw Error(Status::failed, format("%s has not said how many cores it has. Give each host its slots, as in a:4,b:4",
                                       hosts[silent - capacities.begin()].name.c_str()));
}

// Left to itself, srun keeps to the layout that the batch job asked for, and runs several steps side by side.
bool is_left_to_srun(const Options& options, const Placement& placement) {
    long long ranks = 0;
    for (const Application& application : options.applications) {
        if (!application.hosts.empty()) return false;
        ranks += application.ranks;
    }
    if (placement.ranks_per_object > 0 || placement.spans_hosts || placement.ranking != Placement::Ranking::as_mapped)
        return false;
    const long long hosts = parse_count(environment_variable("SLURM_JOB_NUM_NODES")).value_or(0);
    return placement.ranks_per_host == 0 || (!placement.across_hosts && ranks <= hosts * placement.ranks_per_host);
}

std::vector<Host> default_hosts(const Launcher& launcher) {
    std::vector<Host> hosts = slurm_hosts();
    if (!hosts.empty()) return hosts;
    if (launcher.kind == Launcher::Kind::srun) {
        throw Error(Status::bad_input,
                    "this job is for srun, and outside an allocation its options need to know the "
                    "hosts. Run it inside salloc or sbatch, or give --host");
    }
    const std::string file = launcher.kind == Launcher::Kind::hydra ? environment_variable("HYDRA_HOST_FILE") : "";
    if (file.empty()) return {{.name = "localhost", .one_per_core = true}};
    add_hostfile(hosts, file);
    return hosts;
}

void map_ranks(Options& options, const Launcher& launcher, const Placement& placement) {
    if (options.applications.front().hosts.empty()) options.applications.front().hosts = default_hosts(launcher);
    for (Application& application : options.applications) {
        for (Host& host : application.hosts) host.one_per_core &= launcher.kind != Launcher::Kind::srun;
    }
    const Nanos started = monotonic_now();
    map_job(options, placement, [&](const std::vector<Host>& hosts) {
        const bool are_here = std::ranges::all_of(hosts, is_this_host, &Host::name);
        if (!are_here && !options.show_only) return survey_hosts(options, launcher, hosts);
        if (!are_here) std::puts("# if every host has the same processors as this one");
        return std::vector<Capacity>(hosts.size(), capacity_of(usable_topology(), placement));
    });
    if (options.timeout != never) options.timeout = std::max<Nanos>(0, options.timeout - (monotonic_now() - started));
}

// A batch job that has asked Slurm for several processors for each task has threads to run on them.
int usual_threads(const Launcher& launcher) {
    if (launcher.kind != Launcher::Kind::srun) return 1;
    return std::max(1, parse_count(environment_variable("SLURM_CPUS_PER_TASK")).value_or(1));
}

bool is_input_null() {
    struct stat input {};
    struct stat null {};
    return fstat(STDIN_FILENO, &input) == 0 && stat("/dev/null", &null) == 0 && S_ISCHR(input.st_mode) &&
           input.st_rdev == null.st_rdev;
}

} // namespace

void lay_out_job(Options& options, const Launcher& launcher) {
    const Placement placement = Placement::requested();
    const bool is_mapped = launcher.kind != Launcher::Kind::srun || !is_left_to_srun(options, placement);
    if (is_mapped) map_ranks(options, launcher, placement);
    if (options.display_allocation) {
        const Options of_slurm{.applications = {{.hosts = is_mapped ? std::vector<Host>() : default_hosts(launcher)}}};
        std::fputs(describe_allocation(is_mapped ? options : of_slurm).c_str(), stdout);
    }
    if (options.display_map) std::fputs(describe_map(options).c_str(), stdout);
    // As in a batch job. HandedJob keeps the end of that input from Hydra.
    if (launcher.kind == Launcher::Kind::hydra && is_input_null()) options.first_rank_reads_input = false;
    plan_starters(options, rank_variable_of(launcher),
                  options.display_map && !is_mapped ? StarterTask::map : StarterTask::run, usual_threads(launcher));
}

} // namespace shunt::launch
