#include "mpi/data.hpp"

#include "mpi/arguments.hpp"

namespace shunt::mpi {

void check_unusual_data(const void* address, MPI_Count count, const Datatype& type) {
    const auto elements = static_cast<long long>(checked_count(count, "the count"));
    if (!type.committed()) fail(MPI_ERR_TYPE, "%s is not committed: call MPI_Type_commit first", type.description());
    if (!type.allows_count(count))
        fail(MPI_ERR_COUNT, "%lld elements of %s are more than 2^63 bytes", elements, type.description());
    if (count == 0 || type.size() == 0) return;
    if (address == MPI_IN_PLACE) fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
    // MPI_BOTTOM is null too, but goes with absolute addresses, and none of those lies in the first page.
    if (!address && type.true_lower_bound() >= 0 && type.true_lower_bound() < 4096)
        fail(MPI_ERR_BUFFER, "the buffer for %lld elements of %s is a null pointer", elements, type.description());
}

} // namespace shunt::mpi
