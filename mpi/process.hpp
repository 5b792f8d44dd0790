// What the world model and all sessions share: the job, and the layers below MPI.
#pragma once

#include <cstdint>
#include <string>

#include "mca/pml/pml.hpp"
#include "runtime/job.hpp"

namespace shunt::pml {
class Stack;
}

namespace shunt::mpi {

class Errhandler;

// All null until MPI_Init or the first MPI_Session_init. Never destroyed: a program may exit without finalising.
struct Process {
    Job* job = nullptr;
    pml::Stack* stack = nullptr;
    pml::Pml* pml = nullptr;
};

[[gnu::visibility("hidden")]] extern Process process;

// Fails before MPI_Init and after MPI_Finalize.
void require_world_model();

// The handler of errors that occur while there is no MPI_COMM_SELF.
Errhandler& initial_errhandler();

// The caller has told the user why.
[[noreturn]] void abort_job(int error_code, const std::string& reason);

} // namespace shunt::mpi
