// Conversions between the standard ABI and the one that SHUNT_ABI_OMPI or SHUNT_ABI_MPICH chooses.
//
// Each kind of argument in mpi/api/kinds.api whose values differ is a struct in namespace `kind`, such as kind::rank or
// kind::comm, with to_standard() and from_standard(). The kinds of handle also have from_fortran() and to_fortran(),
// which take and give standard handles. The other ABI's constants are in namespace `their`.
//
// The Fortran libraries use this too. Only to_standard() and from_standard() of handles are the C library's alone.
#pragma once

#include <mpi.h>

#include "bindings/c/functions.h"
#include "bindings/c/support.hpp"
#include "mpi/core/object.hpp"
#include "mpi/core/status.hpp"

#ifdef SHUNT_ABI_MPICH
#include "bindings/foreign/mpich.hpp"
#else
#include "bindings/foreign/ompi.hpp"
#endif

namespace shunt::foreign {

// In both ABIs the tool interface's handles are pointers that mean nothing to the program.
template <class Numbering>
struct ToolHandle {
    using Standard = typename Numbering::Standard;
    using Theirs = void*;

    static Standard to_standard(Theirs handle) {
        return mpi::handle_numbered<Standard>(Numbering::to_standard(reinterpret_cast<std::intptr_t>(handle)));
    }
    static Theirs from_standard(Standard handle) {
        return mpi::handle_numbered<Theirs>(Numbering::from_standard(reinterpret_cast<std::intptr_t>(handle)));
    }
};

[[gnu::cold, gnu::noinline]] inline int failure(int code) {
    return kind::error_code::from_standard(code);
}

// What a function returns, given what Shunt's did.
inline int result(int code) {
    return code == MPI_SUCCESS ? their::success : failure(code);
}

// Leaves MPI_ERROR alone, as most calls must.
inline void fill_their_status(Status& status, const MPI_Status& standard) {
    status.MPI_SOURCE = kind::rank::from_standard(standard.MPI_SOURCE);
    status.MPI_TAG = kind::tag::from_standard(standard.MPI_TAG);
    status.set(mpi::status_bytes(standard), mpi::status_cancelled(standard));
}

inline Status status_from_standard(const MPI_Status& standard) {
    Status status{};
    fill_their_status(status, standard);
    status.MPI_ERROR = result(standard.MPI_ERROR);
    return status;
}

inline MPI_Status status_to_standard(const Status& status) {
    MPI_Status standard{kind::rank::to_standard(status.MPI_SOURCE), kind::tag::to_standard(status.MPI_TAG),
                        kind::error_code::to_standard(status.MPI_ERROR)};
    mpi::set_status_bytes(standard, status.bytes());
    mpi::set_status_cancelled(standard, status.cancelled());
    return standard;
}

// These two are for the values of predefined attributes, and take the standard's keys.
inline bool attribute_is_translated(int keyval) {
    return keyval == MPI_HOST || keyval == MPI_IO || keyval == MPI_LASTUSEDCODE || keyval == MPI_WIN_CREATE_FLAVOR ||
           keyval == MPI_WIN_MODEL;
}

inline int attribute_from_standard(int keyval, int value) {
    switch (keyval) {
    case MPI_HOST:
    case MPI_IO: return kind::rank::from_standard(value);
    case MPI_LASTUSEDCODE: return kind::error_code::from_standard(value);
    case MPI_WIN_CREATE_FLAVOR: return kind::win_flavor::from_standard(value);
    case MPI_WIN_MODEL: return kind::win_model::from_standard(value);
    default: return value;
    }
}

// Translates the constants among the integers that MPI_Type_get_contents or its large form gave. They end thus:
//
//   subarray   ... | order
//   darray     size | rank | ndims | ... | distribs[ndims] | dargs[ndims] | psizes[ndims] | order
inline void contents_from_standard(MPI_Datatype type, int* integers) {
    MPI_Count count = 0, addresses = 0, large_counts = 0, types = 0;
    int combiner = MPI_COMBINER_NAMED;
    const mpi::HiddenCalls hidden;
    shunt_mpi_functions.Type_get_envelope_c(type, &count, &addresses, &large_counts, &types, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return;
    int* const order = integers + count - 1;
    *order = kind::order::from_standard(*order);
    if (combiner == MPI_COMBINER_SUBARRAY) return;
    const std::ptrdiff_t dimensions = integers[2];
    int *const distributions = order - 3 * dimensions, *const arguments = distributions + dimensions;
    for (std::ptrdiff_t each = 0; each < dimensions; ++each) {
        distributions[each] = kind::distribution::from_standard(distributions[each]);
        arguments[each] = kind::darg::from_standard(arguments[each]);
    }
}

} // namespace shunt::foreign
