#include "tools/mpirun/launchers/handoff.hpp"

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "runtime/job/lifeline.hpp"
#include "tools/mpirun/launchers/forwarding.hpp"
#include "tools/mpirun/launchers/open_mpi_command.hpp"
#include "tools/mpirun/launchers/srun_command.hpp"
#include "tools/mpirun/processes/supervisor.hpp"

namespace shunt::launch {
namespace {

std::string base_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

// The name or path of the launcher to use, or "" for none.
std::string choose_launcher(const Options& options) {
    if (std::string chosen = chosen_launcher.text(); !chosen.empty()) return chosen == "none" ? "" : chosen;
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
                         parse_count(environment_variable("SLURM_STEP_NUM_TASKS")).value_or(0) > 1;
    if (!environment_variable("SLURM_JOB_ID").empty() && (remote || !in_step)) return "srun";
    if (!remote) return "";
    for (const char* name : {"prterun", "orterun"}) {
        if (find_on_path(name, environment_variable("PATH"))) return name;
    }
    throw Error(Status::bad_input,
                "starting ranks on other hosts needs prterun or orterun, and neither is on PATH. Install one on every "
                "host (on Debian or Ubuntu: apt-get install openmpi-bin), or run inside a Slurm allocation");
}

// Open MPI's launchers do not end a failed job until every host has answered, which a silent host never does.
constexpr Nanos time_to_end_failed_job = 10 * second;

class HandedJob final : public Supervisor {
public:
    HandedJob(const Options& options, Child child, Descriptor lifeline)
        : Supervisor(Children::launcher, options, std::move(lifeline)), launcher_(base_name(child.program)) {
        // The ranks on the launcher's own host inherit its environment.
        child.environment[LifelineMonitor::variable] = launcher_ == "srun" ? "" : monitor_.value();
        adopt(start_child(child));
    }

private:
    int news_descriptor() const override { return monitor_.descriptor(); }

    void handle_exits(const std::vector<Exit>& exits) override {
        for (const Exit& exit : exits) {
            fail(shell_status(exit.wait_status), "");
            end_job(SIGTERM);
        }
        if (!monitor_.has_broken() || fault_tolerance.boolean()) return;
        limit_time(time_to_end_failed_job, 1,
                   "the job has failed, but " + launcher_ +
                       " has not ended, perhaps because a host does not answer it. "
                       "Ranks on such a host may still be running");
    }

    void say(const std::string& message) override { report(message); }

    std::string launcher_;
    LifelineMonitor monitor_;
};

} // namespace

std::optional<Child> plan_handoff(const Options& options) {
    const std::string chosen = choose_launcher(options);
    if (chosen.empty()) return std::nullopt;
    const std::string kind = base_name(chosen);
    if (kind != "srun" && kind != "prterun" && !kind.starts_with("orterun")) {
        chosen_launcher.reject("prterun, orterun or srun, a path that ends in one of these, or none");
    }
    // Slurm's PMIx plugin ends the step when a rank dies, and orterun either does that or ignores MPI_Abort too.
    if (fault_tolerance.boolean() && kind != "prterun") {
        throw Error(
            Status::bad_input,
            format("this job is for %s, under which --with-ft ulfm does not work. Give --mca mpirun_launcher "
                   "prterun, which comes with Open MPI 5, or --mca mpirun_launcher none to run on this host alone",
                   kind.c_str()));
    }
    const auto program = kind == chosen ? find_on_path(chosen, environment_variable("PATH")) : chosen;
    if (!program) {
        throw Error(Status::bad_input, format("this job is for %s, which is not on PATH. Install it, or give --mca "
                                              "mpirun_launcher none to run on this host alone",
                                              chosen.c_str()));
    }
    // By its bare name where possible: a path tells Open MPI's launchers that the other hosts have them there too.
    Child child{*program, {chosen}, environment_for_launcher()};
    child.when_orphaned = SIGTERM;
    child.leads_group = false;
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
    return HandedJob(options, child, std::move(lifeline)).watch();
}

} // namespace shunt::launch
