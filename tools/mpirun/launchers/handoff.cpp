#include "tools/mpirun/launchers/handoff.hpp"

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "runtime/job/lifeline.hpp"
#include "tools/mpirun/launchers/forwarding.hpp"
#include "tools/mpirun/launchers/hydra_command.hpp"
#include "tools/mpirun/launchers/open_mpi_command.hpp"
#include "tools/mpirun/launchers/srun_command.hpp"
#include "tools/mpirun/processes/output.hpp"
#include "tools/mpirun/processes/supervisor.hpp"

namespace shunt::launch {
namespace {

std::string base_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

// The name or path of the launcher to use, or "" for none.
std::string choose_launcher(const Options& options) {
    if (std::string chosen = chosen_launcher.text(); !chosen.empty()) {
        if (chosen == "hydra") return hydra_program;
        return chosen == "none" ? "" : chosen;
    }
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
    const bool in_step = !environment_variable("PMIX_RANK").empty() ||
                         !environment_variable("MPI_LOCALRANKID").empty() ||
                         parse_count(environment_variable("SLURM_STEP_NUM_TASKS")).value_or(0) > 1;
    if (!environment_variable("SLURM_JOB_ID").empty() && (remote || !in_step)) return "srun";
    if (!remote) return "";
    for (const char* name : {"prterun", "orterun"}) {
        if (find_on_path(name, environment_variable("PATH"))) return name;
    }
    if (is_hydra(find_on_path(hydra_program, environment_variable("PATH")).value_or(""))) return hydra_program;
    throw Error(Status::bad_input,
                "starting ranks on other hosts needs prterun, orterun or mpiexec.hydra, and none is on PATH. Install "
                "one on every "
                "host (on Debian or Ubuntu: apt-get install openmpi-bin, or mpich), or run inside a Slurm allocation");
}

// The launchers other than srun do not end a failed job until every host has answered, which a silent host never does.
constexpr Nanos time_to_end_failed_job = 10 * second;

class HandedJob final : public Supervisor {
public:
    HandedJob(const Options& options, Child child, Descriptor lifeline)
        : Supervisor(Children::launcher, options, std::move(lifeline)),
          launcher_(base_name(child.program)),
          is_hydra_(is_hydra(child.program)),
          is_quiet_(options.quiet) {
        // The ranks on the launcher's own host inherit its environment.
        child.environment[LifelineMonitor::variable] = launcher_ == "srun" ? "" : monitor_.value();
        // Hydra always passes its input on, and fails if it has the end of that to deliver to a rank that has gone.
        if (is_hydra_ && !options.first_rank_reads_input) {
            silence_ = Pipe::make();
            child.streams[STDIN_FILENO] = silence_.reader.get();
        }
        adopt(start_child(child));
    }

private:
    int news_descriptor() const override { return monitor_.descriptor(); }

    void handle_exits(const std::vector<Exit>& exits) override {
        const bool has_just_failed = monitor_.has_broken() && !fault_tolerance.boolean();
        has_failed_ = has_failed_ || has_just_failed;
        for (const Exit& exit : exits) {
            if (is_hydra_ && (has_failed_ || monitor_.is_held()) && exit.wait_status == 0 && !ending())
                fail(1, "a rank ended without calling MPI_Finalize, so Hydra has ended the job");
            fail(shell_status(exit.wait_status), "");
            end_job(SIGTERM);
        }
        if (!has_just_failed) return;
        limit_time(time_to_end_failed_job, 1,
                   "the job has failed, but " + launcher_ +
                       " has not ended, perhaps because a host does not answer it. "
                       "Ranks on such a host may still be running");
    }

    void say(const std::string& message) override {
        if (!is_quiet_) report(message);
    }

    std::string launcher_;
    bool is_hydra_;
    bool is_quiet_;
    bool has_failed_ = false;
    LifelineMonitor monitor_;
    Pipe silence_;
};

} // namespace

std::optional<Launcher> find_launcher(const Options& options) {
    const std::string chosen = choose_launcher(options);
    if (chosen.empty()) return std::nullopt;
    const auto program = base_name(chosen) == chosen ? find_on_path(chosen, environment_variable("PATH")) : chosen;
    const bool by_hydra = program ? is_hydra(*program) : chosen == hydra_program;
    const std::string kind = by_hydra ? "Hydra" : base_name(chosen);
    if (!by_hydra && kind != "srun" && kind != "prterun" && !kind.starts_with("orterun"))
        chosen_launcher.reject("prterun, orterun, mpiexec.hydra or srun, a path to one of these, hydra, or none");
    // Slurm's PMIx plugin ends the step when a rank dies, and orterun either does that or ignores MPI_Abort too. PMI
    // does not tell of a death.
    if (fault_tolerance.boolean() && kind != "prterun") {
        throw Error(
            Status::bad_input,
            format("this job is for %s, under which --with-ft ulfm does not work. Give --mca mpirun_launcher "
                   "prterun, which comes with Open MPI 5, or --mca mpirun_launcher none to run on this host alone",
                   kind.c_str()));
    }
    if (!program) {
        throw Error(Status::bad_input, format("this job is for %s, which is not on PATH. Install it, or give --mca "
                                              "mpirun_launcher none to run on this host alone",
                                              chosen.c_str()));
    }
    using Kind = Launcher::Kind;
    return Launcher{by_hydra            ? Kind::hydra
                    : kind == "srun"    ? Kind::srun
                    : kind == "prterun" ? Kind::prterun
                                        : Kind::orterun,
                    chosen, *program};
}

Child plan_handoff(const Options& options, const Launcher& launcher) {
    // By its bare name where possible: a path tells Open MPI's launchers that the other hosts have them there too.
    Child child{launcher.program, {launcher.name}, environment_for_launcher(options)};
    child.when_orphaned = SIGTERM;
    child.leads_group = false;
    if (launcher.kind == Launcher::Kind::hydra)
        plan_hydra(child, options);
    else if (launcher.kind == Launcher::Kind::srun)
        plan_srun(child, options);
    else
        plan_open_mpi(child, options, launcher.kind == Launcher::Kind::prterun);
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
    return HandedJob(options, child, std::move(lifeline)).watch();
}

} // namespace shunt::launch
