#pragma once

#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {

// Adds the arguments that say the same as mpirun's options to srun. Throws Error.
void plan_srun(Child& child, const Options& options);

} // namespace shunt::launch
