// Starting and stopping the layers below MPI, for the world model and for sessions.
#include "mpi/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "framework/diagnostics.hpp"
#include "framework/parameter.hpp"
#include "mca/pml/stack.hpp"
#include "mpi/communicator.hpp"
#include "mpi/completion.hpp"
#include "mpi/entry.hpp"
#include "mpi/environment.hpp"
#include "mpi/hang_report.hpp"
#include "runtime/process.hpp"

namespace shunt::mpi {

constinit Process process;

namespace {

const Parameter initial_errhandler_parameter(
    {"mpi_initial_errhandler", SHUNT_PARAMETER_TEXT, "mpi_errors_are_fatal",
     "The error handler before MPI_Init, and the first of MPI_COMM_WORLD and MPI_COMM_SELF: mpi_errors_are_fatal, "
     "mpi_errors_abort or mpi_errors_return."});

enum class Stage { before, running, finalizing, finalized };

constinit std::atomic<Stage> world_stage = Stage::before;
constinit int thread_level = MPI_THREAD_SINGLE;
constinit pthread_t main_thread{};

constinit bool several_threads = false;
constinit bool stopped = false;
constinit int open_sessions = 0;
constinit pid_t stops_at_exit = 0; // this process, once it has used a session; never a child of fork()
constinit std::vector<bml::DeviceCounters>* final_counters = nullptr;

MPI_Errhandler chosen_initial_errhandler() {
    const std::string name = initial_errhandler_parameter.text();
    if (name == "mpi_errors_are_fatal") return MPI_ERRORS_ARE_FATAL;
    if (name == "mpi_errors_abort") return MPI_ERRORS_ABORT;
    if (name == "mpi_errors_return") return MPI_ERRORS_RETURN;
    initial_errhandler_parameter.reject("mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return");
}

void start_layers(bool for_several_threads) {
    if (process.stack) return;
    if (stopped) fail(MPI_ERR_OTHER, "MPI_Finalize has left the job: open a session before it to go on using sessions");
    if (!process.job) process.job = Job::join().release();
    several_threads = for_several_threads;
    auto stack = std::make_unique<pml::Stack>(*process.job, several_threads);
    coll::open(*process.job, stack->pml());
    stack->set_membership([](std::uint64_t context, int peer) {
        const Communicator* comm = communicator_with(context);
        return !comm || comm->peers().rank_of(peer) != MPI_UNDEFINED;
    });
    watch_for_hangs();
    process.stack = stack.release();
    process.pml = &process.stack->pml();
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
    process.stack->finish();
    final_counters = new std::vector(process.stack->counters());
    sweep_abandoned_requests();
    withdraw_handles_that_communicate();
    coll::close();
    process.pml = nullptr;
    delete std::exchange(process.stack, nullptr);
    delete std::exchange(process.job, nullptr);
    stopped = true;
}

// Another session may follow the last one, so a process that uses sessions stays in the job until it exits.
void stop_at_exit(int exit_status, void* /*unused*/) {
    if (exit_status != 0 || getpid() != stops_at_exit) return;
    const Call call("exit");
    if (!process.stack || open_sessions != 0 || world_stage == Stage::running) return;
    try {
        stop_layers();
    } catch (const std::exception& error) {
        report(error.what());
        abort_job(MPI_ERR_OTHER, error.what());
    }
}

void predefine_communicator(MPI_Comm handle, const char* name, std::uint64_t context, int first_rank, int size) {
    Communicator& comm = (new Communicator(context, *make<Group>(first_rank, size, nullptr)))->predefine(handle);
    comm.name.set(name);
    comm.errhandler = initial_errhandler();
}

} // namespace

int initialize_world(int required_threads) {
    if (world_stage != Stage::before) fail(MPI_ERR_OTHER, "MPI has already been initialised once");
    if (!thread_level_name(required_threads))
        fail(MPI_ERR_ARG, "%d is not a level of thread support", required_threads);
    chosen_initial_errhandler();
    start_layers(required_threads == MPI_THREAD_MULTIPLE);
    const Identity& identity = process.job->identity();
    predefine_communicator(MPI_COMM_WORLD, "MPI_COMM_WORLD", world_context, 0, identity.size);
    predefine_communicator(MPI_COMM_SELF, "MPI_COMM_SELF", self_context, identity.rank, 1);
    thread_level = required_threads;
    main_thread = pthread_self();
    world_stage = Stage::running;
    Info::from(MPI_INFO_ENV).take_all(*environment_info(0, nullptr));
    return thread_level;
}

void finalize_world() {
    require_world_model();
    if (world_stage == Stage::finalizing) fail(MPI_ERR_OTHER, "MPI_Finalize is already running");
    world_stage = Stage::finalizing;
    for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD}) Communicator::from(handle).attributes.clear(handle);
    Call::latest = "MPI_Finalize"; // the callbacks may have made calls of their own
    if (stops_at_exit == 0) stop_layers();
    for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD}) handle_table.slot(number_of(handle)).kind = Kind::none;
    world_stage = Stage::finalized;
}

void require_world_model() {
    if (world_stage == Stage::before) fail(MPI_ERR_OTHER, "MPI_Init has not been called");
    if (world_stage == Stage::finalized) fail(MPI_ERR_OTHER, "MPI_Finalize has already been called");
}

bool world_was_initialized() {
    return world_stage != Stage::before;
}

bool world_was_finalized() {
    return world_stage == Stage::finalized;
}

int world_thread_level() {
    return world_was_initialized() ? thread_level : MPI_THREAD_SINGLE;
}

bool is_main_thread() {
    return world_was_initialized() && pthread_equal(main_thread, pthread_self()) != 0;
}

int note_session_opened() {
    // The lock's kind is fixed at the start, and a later session or MPI_Init_thread may want threads.
    start_layers(true);
    if (std::exchange(stops_at_exit, getpid()) == 0) on_exit(stop_at_exit, nullptr);
    ++open_sessions;
    return several_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
}

void note_session_closed() {
    --open_sessions;
}

std::vector<bml::DeviceCounters> device_counters() {
    if (process.stack) return process.stack->counters();
    return final_counters ? *final_counters : std::vector<bml::DeviceCounters>();
}

Errhandler& initial_errhandler() {
    try {
        return Errhandler::from(chosen_initial_errhandler());
    } catch (const Error&) {
        return Errhandler::from(MPI_ERRORS_ARE_FATAL); // MPI_Init reports the bad value
    }
}

void abort_job(int error_code, const std::string& reason) {
    const int status = exit_status_for(error_code);
    flush_standard_streams();
    if (process.job) process.job->abort(status, reason);
    _exit(status);
}

const Communicator* communicator_with(std::uint64_t context) {
    for (const HandleTable::Slot& slot : handle_table.slots()) {
        if (slot.kind != Kind::communicator) continue;
        const auto* comm = static_cast<const Communicator*>(slot.object);
        if (context - comm->context() < contexts_per_block) return comm;
    }
    return nullptr;
}

} // namespace shunt::mpi
