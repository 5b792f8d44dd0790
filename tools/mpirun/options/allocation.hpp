// The hosts that PBS, Torque, Grid Engine or LSF has given to a batch job. Slurm's are left to srun.
#pragma once

#include "tools/mpirun/options/options.hpp"

namespace shunt::launch {

// If this process is in such a job: gives its hosts to the parts that name none, and checks those that are named.
// Throws Error.
void apply_allocation(Options& options);

} // namespace shunt::launch
