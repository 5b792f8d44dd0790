#include "tools/mpirun/launchers/starter.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "framework/util/control_socket.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/last_output.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "runtime/job/lifeline.hpp"
#include "runtime/job/spawn_guard.hpp"
#include "runtime/job/starter.hpp"
#include "tools/mpirun/launchers/starter_plan.hpp"
#include "tools/mpirun/placement/core_claims.hpp"
#include "tools/mpirun/placement/job_map.hpp"

namespace shunt::launch {
namespace {

constexpr char survey_mark[] = "shunt-capacity";

// orterun passes its own --bind-to none and --map-by on in these. The user's settings have come as SHUNT_MCA_*.
void forget_launchers_placement() {
    for (const auto& [name, value] : current_environment()) {
        if (name.starts_with("OMPI_MCA_") && is_placement_parameter(parameter_in_variable(name)))
            unsetenv(name.c_str());
    }
}

// Each starter on a host places all of that host's ranks, with the same result, and takes only its own cores. If
// another job has come between, it stays unbound.
CpuSet own_processors(const Topology& topology, const Placement& placement, const RankPlan& plan, CoreClaims& claims) {
    std::vector<CpuSet> places = place_ranks(
        topology, placement, plan.demands, [&](const hwloc_obj& core) { return !claims.is_held_by_another_job(core); });
    if (places.empty()) return listed_processors(topology, placement);
    CpuSet& own = places[plan.identity.local_rank];
    bool has_all = true;
    for (hwloc_obj_t core : units_among(topology, placement, own)) has_all = claims.claim(*core) && has_all;
    if (has_all || placement.binding == Placement::Binding::chosen || !plan.demands.front().slots.empty())
        return std::move(own);
    claims.release();
    return listed_processors(topology, placement);
}

void bind(Child& child, const RankPlan& plan, CoreClaims& claims) {
    const Placement placement = Placement::requested();
    const bool is_free = placement.binding == Placement::Binding::none && placement.unit_list.empty();
    if (plan.demands.empty() || (is_free && !report_bindings.boolean())) return;
    const Topology topology = usable_topology();
    const CpuSet processors = own_processors(topology, placement, plan, claims);
    if (processors.count() != 0) child.processors = processors.mask();
    if (!report_bindings.boolean()) return;
    report(format("rank %d on %s %s", plan.identity.rank, this_host_name().c_str(),
                  describe_binding(topology, placement, processors).c_str()));
}

// Returns its wait status. A program that is about to end the job sends a descriptor, and waits until that is closed.
int await_program(pid_t program, Forwarder& forwarder, const ControlSocket& requests) {
    sigset_t end_of_child;
    sigemptyset(&end_of_child);
    sigaddset(&end_of_child, SIGCHLD);
    const Descriptor signals(signalfd(-1, &end_of_child, SFD_CLOEXEC | SFD_NONBLOCK));
    int wait_status = 0;
    while (waitpid(program, &wait_status, signals ? WNOHANG : 0) == 0) {
        pollfd watched[] = {{signals.get(), POLLIN, 0}, {requests.descriptor(), POLLIN, 0}};
        poll(watched, std::size(watched), -1);
        for (signalfd_siginfo taken{}; read(signals.get(), &taken, sizeof taken) > 0;) continue;
        if (Descriptor waiter; requests.receive<char>(waiter)) {
            forwarder.flush();
            await_readers_of_output();
        }
    }
    return wait_status;
}

// Every launcher signals all of a rank's processes, so the starter need pass nothing on. It must only outlive the
// program, for the sake of its last lines.
[[noreturn]] void relay_output(Child& child, const RankPlan& plan) {
    Forwarder forwarder;
    RankStreams streams = RankStreams::open(forwarder, plan.output, plan.identity);
    streams.give_to(child);
    child.leads_group = false;
    child.environment[starter_process_variable] =
        format("%d,%d", getpid(), launcher_above_starter().value_or(getppid()));
    const ControlSocket requests;
    child.environment[starter_socket_variable] = control_address_text(requests.address());
    const Nanos patience = kill_delay.duration();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    std::signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "shunt-starter");
    const pid_t program = start_child(child);
    streams = {};
    // The launcher's must close when the program closes them. But Hydra kills the job as soon as PMI's socket closes.
    const std::optional<int> pmi_socket = parse_count(environment_variable("PMI_FD"));
    for (const int descriptor : open_descriptors()) {
        if (descriptor > STDERR_FILENO && descriptor != pmi_socket && fcntl(descriptor, F_GETFD) == 0)
            close(descriptor);
    }
    forwarder.start();

    const int wait_status = await_program(program, forwarder, requests);
    forwarder.finish(wait_status == 0 ? patience : 0); // for what the program left behind, such as a compressor
    for (pollfd finished{forwarder.finished_descriptor(), POLLIN, 0}; poll(&finished, 1, -1) < 0;) continue;
    if (wait_status != 0) await_readers_of_output();
    if (wait_status == 0 && forwarder.lost_output()) _exit(1);
    end_as(wait_status);
}

} // namespace

int start_rank(const std::vector<std::string>& command) {
    forget_launchers_placement();
    Child child{.arguments = command, .environment = current_environment()}; // before hwloc's setting joins it
    const RankPlan plan = RankPlan::take_from(child.environment);
    const RankIdentity& identity = plan.identity;
    if (plan.task == StarterTask::survey) {
        const Capacity capacity = capacity_of(usable_topology(), Placement::requested());
        return std::printf("\n%s %d %d %d\n", survey_mark, identity.rank, capacity.ranks, capacity.objects) < 0;
    }
    if (plan.task == StarterTask::map) {
        std::fputs(map_line(identity.rank, this_host_name(), identity.local_rank, plan.part, command[0]).c_str(),
                   stdout);
        std::fflush(stdout);
    }
    child.program = find_program({.command = command}, child.environment);
    name_rank(identity, child.environment);
    if (plan.part >= 0) child.environment["SHUNT_APPNUM"] = std::to_string(plan.part);
    // Hydra gives the other ranks an input that never ends.
    const Descriptor no_input(plan.reads_input ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC));
    if (no_input) child.streams[STDIN_FILENO] = no_input.get();
    CoreClaims claims(plan.job);
    bind(child, plan, claims);

    if (plan.output.needs_forwarding()) relay_output(child, plan);
    if (plan.output.merge) child.streams[STDERR_FILENO] = STDOUT_FILENO;
    claims.keep_across_exec();
    become_program(child);
}

std::optional<std::pair<int, Capacity>> parse_survey_line(const std::string& line) {
    const std::vector<std::string> words = split_list(line, ' ');
    if (words.size() != 4 || words[0] != survey_mark) return std::nullopt;
    const auto rank = parse_count(words[1]), ranks = parse_count(words[2]), objects = parse_count(words[3]);
    if (!rank || ranks.value_or(0) == 0 || objects.value_or(0) == 0) return std::nullopt;
    return std::pair(*rank, Capacity{*ranks, *objects});
}

} // namespace shunt::launch
