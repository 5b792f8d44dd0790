#include "mpi/core/process.hpp"

#include <unistd.h>

#include "framework/parameter/parameter.hpp"
#include "framework/util/process.hpp"
#include "framework/util/text.hpp"
#include "mpi/core/communicator.hpp"
#include "mpi/core/stack.hpp"

namespace shunt::mpi {

constinit Process process;

namespace {

const Parameter initial_errhandler_parameter(
    {"mpi_initial_errhandler", SHUNT_PARAMETER_TEXT, "mpi_errors_are_fatal",
     "The error handler before MPI_Init, and the first of MPI_COMM_WORLD and MPI_COMM_SELF: mpi_errors_are_fatal, "
     "mpi_errors_abort or mpi_errors_return."});

} // namespace

void require_world_model() {
    if (process.world_stage == WorldStage::before) fail(MPI_ERR_OTHER, "MPI_Init has not been called");
    if (process.world_stage == WorldStage::finalized) fail(MPI_ERR_OTHER, "MPI_Finalize has already been called");
}

void require_running() {
    if (!process.stack) require_world_model();
}

bool world_was_initialized() {
    return process.world_stage != WorldStage::before;
}

bool world_was_finalized() {
    return process.world_stage == WorldStage::finalized;
}

int world_thread_level() {
    return world_was_initialized() ? process.thread_level : MPI_THREAD_SINGLE;
}

bool is_main_thread() {
    return world_was_initialized() && pthread_equal(process.main_thread, pthread_self()) != 0;
}

std::vector<bml::DeviceCounters> device_counters() {
    if (process.stack) return process.stack->counters();
    return process.final_counters ? *process.final_counters : std::vector<bml::DeviceCounters>();
}

MPI_Errhandler chosen_initial_errhandler() {
    const std::string name = initial_errhandler_parameter.text();
    if (name == "mpi_errors_are_fatal") return MPI_ERRORS_ARE_FATAL;
    if (name == "mpi_errors_abort") return MPI_ERRORS_ABORT;
    if (name == "mpi_errors_return") return MPI_ERRORS_RETURN;
    initial_errhandler_parameter.reject("mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return");
}

Errhandler& initial_errhandler() {
    try {
        return Errhandler::from(chosen_initial_errhandler());
    } catch (const Error&) {
        return Errhandler::from(MPI_ERRORS_ARE_FATAL); // MPI_Init reports the bad value
    }
}

std::string describe_process(int peer) {
    if (process.job && !process.job->processes().is_in_own_job(peer)) return process.job->processes().describe(peer);
    return format("rank %d of the job", peer);
}

void abort_job(int error_code, const std::string& reason) {
    const int status = exit_status_for(error_code);
    flush_standard_streams();
    if (process.job) process.job->abort(status, reason);
    LaunchedJob::exit_without_job(status);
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
