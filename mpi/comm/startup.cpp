#include "mpi/comm/startup.hpp"

#include <unistd.h>

#include <cstdlib>

#include "framework/util/diagnostics.hpp"
#include "mpi/comm/handle_leaks.hpp"
#include "mpi/core/call.hpp"
#include "mpi/core/environment.hpp"
#include "mpi/core/process.hpp"
#include "mpi/core/stack.hpp"
#include "mpi/ft/failures.hpp"
#include "mpi/p2p/completion.hpp"
#include "mpi/p2p/hang_report.hpp"

namespace shunt::mpi {

namespace {

constinit bool stopped = false;
constinit int open_sessions = 0;
constinit pid_t stops_at_exit = 0; // this process, once it has used a session; never a child of fork()

constinit Standing standing = Standing::in_job;

void tell_launcher(Standing now) {
    if (std::exchange(standing, now) != now) process.job->announce(now);
}

// Until MPI_Init has met the whole job, the others could wait for this process in the launcher's fence.
void tell_launcher_if_dispensable() {
    if (process.stack->survives_deaths()) tell_launcher(Standing::dispensable);
}

bool is_idle() {
    return open_sessions == 0 &&
           (process.world_stage == WorldStage::before || process.world_stage == WorldStage::finalized);
}

void start_layers(Joining joining) {
    if (process.stack) return tell_launcher(Standing::in_job);
    if (stopped) fail(MPI_ERR_OTHER, "MPI_Finalize has left the job: open a session before it to go on using sessions");
    if (!process.job) process.job = LaunchedJob::join(joining).release();
    auto stack = std::make_unique<Stack>(*process.job);
    coll::open(*process.job, stack->pml());
    stack->set_membership([](std::uint64_t context, int peer) {
        if (!process.job->is_in_contact(peer)) return false;
        const Communicator* comm = communicator_with(context);
        return !comm || comm->peers().rank_of(peer) != MPI_UNDEFINED;
    });
    watch_for_hangs();
    process.stack = stack.release();
    process.pml = &process.stack->pml();
    ft::follow_deaths();
}

// So that a call on one after the end gets an error, with no check of its own.
void withdraw_handles_that_communicate() {
    for (HandleTable::Slot& slot : handle_table.slots()) {
        const Kind kind = slot.kind;
        if (kind == Kind::communicator || kind == Kind::window || kind == Kind::file || kind == Kind::message ||
            kind == Kind::request)
            slot.kind = Kind::none;
    }
}

void stop_layers() {
    process.final_counters = new std::vector(process.stack->counters());
    sweep_abandoned_requests();
    report_handle_leaks();
    withdraw_handles_that_communicate();
    coll::close();
    process.pml = nullptr;
    delete std::exchange(process.stack, nullptr);
    delete std::exchange(process.job, nullptr);
    stopped = true;
}

// Another session may follow the last one, so a process that uses sessions stays in the job until it exits.
// One that fails waits for nobody, since the others may be waiting for its next session.
void stop_at_exit(int exit_status, void* /*unused*/) {
    if (getpid() != stops_at_exit || (exit_status != 0 && standing != Standing::finalized)) return;
    const Call call("exit");
    if (!process.stack || !is_idle()) return;
    try {
        if (exit_status == 0) process.stack->finish(false);
        stop_layers();
    } catch (const std::exception& error) {
        report(error.what());
        abort_job(MPI_ERR_OTHER, error.what());
    }
}

[[gnu::destructor]] void leave_if_never_started() {
    if (!process.job && !stopped) LaunchedJob::leave_without_joining();
}

void predefine_communicator(MPI_Comm handle, const char* name, std::uint64_t context, int first_rank, int size) {
    Communicator& comm = (new Communicator(context, *make<Group>(first_rank, size, nullptr)))->predefine(handle);
    comm.name.set(name);
    comm.errhandler = initial_errhandler();
}

} // namespace

int initialize_world(int required_threads) {
    if (process.world_stage != WorldStage::before) fail(MPI_ERR_OTHER, "MPI has already been initialised once");
    if (!thread_level_name(required_threads))
        fail(MPI_ERR_ARG, "%d is not a level of thread support", required_threads);
    chosen_initial_errhandler();
    start_layers(Joining::together);
    ft::end_job_if_a_rank_dies_in_init();
    process.stack->meet_whole_job();
    tell_launcher_if_dispensable();
    const Identity& identity = process.job->identity();
    predefine_communicator(MPI_COMM_WORLD, "MPI_COMM_WORLD", world_context, 0, identity.size);
    predefine_communicator(MPI_COMM_SELF, "MPI_COMM_SELF", self_context, identity.rank, 1);
    process.thread_level = required_threads;
    process.main_thread = pthread_self();
    process.world_stage = WorldStage::running;
    Info::from(MPI_INFO_ENV).take_all(*environment_info(0, nullptr));
    process.stack->begin_profile();
    return process.thread_level;
}

void finalize_world() {
    require_world_model();
    if (process.world_stage == WorldStage::finalizing) fail(MPI_ERR_OTHER, "MPI_Finalize is already running");
    process.world_stage = WorldStage::finalizing;
    for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD}) Communicator::from(handle).attributes.clear(handle);
    Call::latest = "MPI_Finalize"; // the callbacks may have made calls of their own
    process.stack->finish(open_sessions != 0);
    if (stops_at_exit == 0) {
        stop_layers();
    } else {
        sweep_abandoned_requests();
        if (open_sessions == 0) tell_launcher(Standing::finalized);
    }
    for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD}) handle_table.slot(number_of(handle)).kind = Kind::none;
    process.world_stage = WorldStage::finalized;
}

void note_session_opened() {
    start_layers(Joining::alone);
    tell_launcher_if_dispensable();
    if (std::exchange(stops_at_exit, getpid()) == 0) on_exit(stop_at_exit, nullptr);
    ++open_sessions;
    process.stack->begin_profile();
}

void note_session_closed() {
    --open_sessions;
    // Another thread may open a session during the wait.
    if (!is_idle() || !process.stack->drain() || !is_idle()) return;
    tell_launcher(process.world_stage == WorldStage::finalized ? Standing::finalized : Standing::between_sessions);
}

} // namespace shunt::mpi
