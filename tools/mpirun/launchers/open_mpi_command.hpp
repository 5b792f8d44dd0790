#pragma once

#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {

// Adds the arguments that say the same as mpirun's options to prterun or orterun.
void plan_open_mpi(Child& child, const Options& options, bool is_prterun);

} // namespace shunt::launch
