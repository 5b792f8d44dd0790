// Works out where the ranks of a job for another launcher go, and what their starters are told.
#pragma once

#include "tools/mpirun/launchers/handoff.hpp"

namespace shunt::launch {

// Prints what --display-allocation and --display-map ask for. If the hosts' processors matter, it first runs a survey:
// a job with one starter on each host. Throws Error or CannotRun.
void lay_out_job(Options& options, const Launcher& launcher);

} // namespace shunt::launch
