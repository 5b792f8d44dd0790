// The command line of Hydra, the launcher of MPICH and Intel MPI.
#pragma once

#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {

// Never "mpiexec", which may be this program, or Open MPI's.
constexpr char hydra_program[] = "mpiexec.hydra";

// Whether the program has that name, or is a link to one that has.
bool is_hydra(const std::string& program);

// Completes the launcher's arguments and environment. Throws Error for what Hydra cannot do.
void plan_hydra(Child& child, const Options& options);

} // namespace shunt::launch
