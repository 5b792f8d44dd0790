// Hydra lets a job go on when a rank exits before MPI_Init, whatever its status, and the others then wait for ever.
// And if a rank leaves with 0 but without MPI_Finalize, it kills the others and calls that a success. So under Hydra a
// process stays above each starter, and ends the job with the status that it would have on one host.
#pragma once

namespace shunt::launch {

// mpirun asks for that with this variable, which is "quiet" if there is to be no message.
constexpr char hydra_watch_variable[] = "SHUNT_MPIRUN_WATCH";

// Returns in the process that is to be the starter, which is a child if the rank needs watching. Throws Error.
void watch_rank_for_hydra();

} // namespace shunt::launch
