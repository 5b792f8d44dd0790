#pragma once

#include "runtime/job/coordinator_client.hpp"
#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/processes/coordinator.hpp"

namespace shunt::launch {

// Runs the job on this host, from its keeper, and returns its exit status. Throws Error or CannotRun.
int run_on_this_host(const Options& options, Assignment assignment, CoordinatorClient& coordinator);

} // namespace shunt::launch
