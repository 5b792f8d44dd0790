// What only Open MPI's C library has.
#include "bindings/foreign/arguments.hpp"
#include "bindings/foreign/callbacks.hpp"
#include "bindings/foreign/entry.hpp"

namespace shunt::foreign {
namespace {

const auto& call = shunt_mpi_functions;

// The part of a host that one of Open MPI's own split types stands for, by its name in hwloc.
const char* resource_of(int split_type) {
    switch (split_type) {
    case their::ompi_comm_type_hwthread: return "PU";
    case their::ompi_comm_type_core: return "Core";
    case their::ompi_comm_type_l1cache: return "L1Cache";
    case their::ompi_comm_type_l2cache: return "L2Cache";
    case their::ompi_comm_type_l3cache: return "L3Cache";
    case their::ompi_comm_type_socket: return "Package";
    case their::ompi_comm_type_numa: return "NUMANode";
    case their::ompi_comm_type_board:
    case their::ompi_comm_type_host: return "Machine";
    default: return nullptr;
    }
}

} // namespace

SHUNT_OBJECT(shunt_ompi_abi, 1); // for the audit library

SHUNT_SYMBOL char their_status_ignore[] asm("mpi_fortran_status_ignore_");
SHUNT_SYMBOL char their_statuses_ignore[] asm("mpi_fortran_statuses_ignore_");
SHUNT_POINTER(MPI_F_STATUS_IGNORE, their_status_ignore);
SHUNT_POINTER(MPI_F_STATUSES_IGNORE, their_statuses_ignore);
SHUNT_POINTER(MPI_F08_STATUS_IGNORE, their_status_ignore);
SHUNT_POINTER(MPI_F08_STATUSES_IGNORE, their_statuses_ignore);

SHUNT_ENTRY(int, Comm_split_type, (void* comm, int split_type, int key, void* info, void** newcomm)) {
    const auto split = [&](int type, MPI_Info hints) {
        return result(call.Comm_split_type(kind::comm::to_standard(comm), type, key, hints, Out<kind::comm>(newcomm)));
    };
    if (!resource_of(split_type))
        return split(kind::split_type::to_standard(split_type), kind::info::to_standard(info));
    MPI_Info hints = MPI_INFO_NULL;
    {
        const mpi::HiddenCalls hidden;
        call.Info_create(&hints);
        call.Info_set(hints, "mpi_hw_resource_type", resource_of(split_type));
    }
    const int code = split(MPI_COMM_TYPE_HW_GUIDED, hints);
    const mpi::HiddenCalls hidden;
    call.Info_free(&hints);
    return code;
}

// MPI::Op::Init, in the C++ header, calls this straight after MPI_Op_create.
SHUNT_SYMBOL void ompi_op_set_cxx_callback(void* /*op*/, void* function) {
    give_latest_op_extra_argument(function);
}

#define PREDEFINED_CALLBACKS(prefix)                                                         \
    SHUNT_SYMBOL int prefix##DUP_FN(void*, int, void*, void* value, void* copy, int* keep) { \
        return duplicate_attribute(value, copy, keep);                                       \
    }                                                                                        \
    SHUNT_SYMBOL int prefix##NULL_COPY_FN(void*, int, void*, void*, void*, int* keep) {      \
        *keep = 0;                                                                           \
        return their::success;                                                               \
    }                                                                                        \
    SHUNT_SYMBOL int prefix##NULL_DELETE_FN(void*, int, void*, void*) {                      \
        return their::success;                                                               \
    }

PREDEFINED_CALLBACKS(OMPI_C_MPI_)
PREDEFINED_CALLBACKS(OMPI_C_MPI_COMM_)
PREDEFINED_CALLBACKS(OMPI_C_MPI_TYPE_)
PREDEFINED_CALLBACKS(OMPI_C_MPI_WIN_)

} // namespace shunt::foreign
