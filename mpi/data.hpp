// The three arguments that describe a message's memory: an address, a count and a datatype.
#pragma once

#include "framework/buffer.hpp"
#include "mpi/datatype.hpp"
#include "mpi/error.hpp"
#include "mpi/object.hpp"

namespace shunt::mpi {

struct Data {
    Buffer buffer; // may point into the datatype
    const Datatype& type;
    MPI_Count count;
    const void* address;
};

inline Datatype& checked_datatype(MPI_Datatype handle) {
    Datatype* type = Datatype::find(handle);
    if (!type) [[unlikely]] {
        fail_for_handle(number_of(handle), Kind::datatype);
    }
    return *type;
}

// Returns only if the arguments, though suspect, are good.
[[gnu::cold]] void check_unusual_data(const void* address, MPI_Count count, const Datatype& type);

[[gnu::always_inline]] inline Data checked_data(const void* address, MPI_Count count, MPI_Datatype handle) {
    const Datatype& type = checked_datatype(handle);
    if (!type.committed() || !type.allows_count(count) || number_of(address) <= number_of(MPI_IN_PLACE)) [[unlikely]] {
        check_unusual_data(address, count, type);
    }
    return {type.buffer(address, count), type, count, address};
}

} // namespace shunt::mpi
