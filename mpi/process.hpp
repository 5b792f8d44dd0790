// What the world model and all sessions share: the job, and the layers below MPI.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "mca/bml/counters.hpp"
#include "mca/pml/pml.hpp"
#include "runtime/job.hpp"

namespace shunt::pml {
class Stack;
} // namespace shunt::pml

namespace shunt::mpi {

class Communicator;
class Errhandler;

// All null until MPI_Init or the first MPI_Session_init. Never destroyed: a program may exit without finalising.
struct Process {
    Job* job = nullptr;
    pml::Stack* stack = nullptr;
    pml::Pml* pml = nullptr;
};

[[gnu::visibility("hidden")]] extern Process process;

// Returns the level of thread support.
int initialize_world(int required_threads);
void finalize_world();
// Fails before MPI_Init and after MPI_Finalize.
void require_world_model();

// These need no lock.
bool world_was_initialized();
bool world_was_finalized();
int world_thread_level();
bool is_main_thread();

// The first returns the highest level of thread support that the session can have.
int note_session_opened();
void note_session_closed();

// They can still be read after MPI_Finalize.
std::vector<bml::DeviceCounters> device_counters();

// The handler of errors that occur while there is no MPI_COMM_SELF.
Errhandler& initial_errhandler();

// The caller has told the user why.
[[noreturn]] void abort_job(int error_code, const std::string& reason);

// The communicator that owns a context, if the user still has a handle to it. A search, for reports and outages.
const Communicator* communicator_with(std::uint64_t context);

} // namespace shunt::mpi
