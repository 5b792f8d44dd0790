#pragma once

namespace shunt::mpi {

// If mpi_show_handle_leaks is set, says which kinds of handle the user still holds, and forgets those that can no
// longer be used, so that a leak checker finds their objects. Call it as MPI ends, before any handle is withdrawn.
void report_handle_leaks();

} // namespace shunt::mpi
