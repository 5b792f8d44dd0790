// How much data a call moves, for the profile. The `payload` lines in bindings/c/*.impl choose among these functions.
// An entry point calls them before it has checked its arguments, so each gives no payload for bad ones, and touches
// only those that mean something on this rank.
#pragma once

#include <mpi.h>

#include "mpi/core/arguments.hpp"
#include "mpi/core/report/payload.hpp"

namespace shunt::mpi {

// For the call that is under way, if it is counted. A persistent request's payload counts at each start.
[[gnu::cold]] void note_payload(Payload payload);
[[gnu::cold]] void note_persistent(Payload payload, const MPI_Request* request);
[[gnu::cold]] void note_starts(int count, const MPI_Request* requests);

namespace payload {

Payload sent(int peer, MPI_Count count, MPI_Datatype type, int partitions = 1);
Payload remote_access(int target, MPI_Count count, MPI_Datatype type);
Payload file_access(MPI_Count count, MPI_Datatype type);

// A collective's payload is this rank's own block or vector. For an all-to-all it is all that the rank sends.
Payload block(MPI_Count count, MPI_Datatype type, int root = 0);
Payload block(Integers counts, MPI_Datatype type, MPI_Comm comm);

Payload blocks(MPI_Count count, MPI_Datatype type, int receivers);
Payload blocks(Integers counts, MPI_Datatype type, int receivers);
Payload blocks(Integers counts, const MPI_Datatype* types, int receivers);

// The counts are negative if the call will fail.
int peers(MPI_Comm comm);
int outdegree(MPI_Comm comm);
bool is_root(int root, MPI_Comm comm);

} // namespace payload
} // namespace shunt::mpi
