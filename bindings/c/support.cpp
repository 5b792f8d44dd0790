#include "bindings/c/support.hpp"

#include "mpi/coll/leniency.hpp"
#include "mpi/core/call.hpp"
#include "mpi/dynamic/spawn.hpp"
#include "mpi/p2p/point_to_point.hpp"
#include "mpi/tool/event_registration.hpp"

namespace shunt::mpi {
namespace {

template <class Route, class Work>
int as_call(const char* name, Route route, Work work) {
    const Call call(name);
    try {
        work();
        return MPI_SUCCESS;
    } catch (...) {
        return raise_caught(name, route);
    }
}

int op_from_closure(const char* call, Op::Function function, bool large, bool commutative, MPI_Op* op) {
    return as_call(call, MPI_COMM_SELF, [&] {
        if (!function) fail(MPI_ERR_ARG, "user_fn is a null pointer");
        MPI_Op& result = pointee(op, "op");
        result = make<Op>(std::move(function), large, commutative)->give_handle();
    });
}

int errhandler_from_closure(const char* call, Kind kind, Errhandler::Function function, MPI_Errhandler* errhandler) {
    return as_call(call, MPI_COMM_SELF, [&] {
        if (!function) fail(MPI_ERR_ARG, "the handler's function is a null pointer");
        MPI_Errhandler& result = pointee(errhandler, "errhandler");
        result = make<Errhandler>(kind, std::move(function))->give_handle();
    });
}

int keyval_from_closures(const char* call, Kind kind, Keyval::Copy on_copy, Keyval::Delete on_erase, int* keyval) {
    return as_call(call, MPI_COMM_SELF, [&] {
        int& result = pointee(keyval, "keyval");
        result = make<Keyval>(kind, std::move(on_copy), std::move(on_erase))->give_handle();
    });
}

int register_event_closure(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info info, void* state,
                           EventCallback callback) {
    return as_call("MPI_T_event_register_callback", ReturnOnly{}, [&] {
        EventRegistration& registration = EventRegistration::checked(handle);
        Info::from_or_empty(info);
        registration.set_callback(safety, state, std::move(callback));
    });
}

int set_dropped_closure(MPI_T_event_registration handle, DroppedHandler handler) {
    return as_call("MPI_T_event_set_dropped_handler", ReturnOnly{},
                   [&] { EventRegistration::checked(handle).set_dropped_handler(std::move(handler)); });
}

int free_with_closure(MPI_T_event_registration handle, void* state, FreeCallback on_free) {
    return as_call("MPI_T_event_handle_free", ReturnOnly{},
                   [&] { EventRegistration::close(handle, state, std::move(on_free)); });
}

int raise_error(const char* call, MPI_Comm comm, int error_class, const char* text) {
    return as_call(call, comm, [&] { fail(error_class, "%s", text); });
}

int (*their_error_code)(int) = nullptr;

void serve_other_abi(int (*translation)(int)) {
    their_error_code = translation;
    code_of_unstarted_process = translation(MPI_ERR_SPAWN);
    share_world_errhandler();
    reductions_are_lenient = true;
}

template <class Buffer, class TheirRequest>
int start(Buffer* buf, int count, MPI_Datatype datatype, int peer, int tag, MPI_Comm comm, TheirRequest* request) {
    constexpr bool receives = !std::is_const_v<Buffer>;
    const char* const name = receives ? "MPI_Irecv" : "MPI_Isend";
    const Call call(name);
    if (!receives && call.is_counted()) [[unlikely]] {
        note_payload(payload::sent(peer, count, datatype));
    }
    try {
        Communicator& communicator = Communicator::from(comm);
        const Data data = checked_data(buf, count, datatype);
        const Destination other = checked_destination(communicator, peer, tag, receives);
        TheirRequest& result = pointee(request, "request");
        const std::uintptr_t number = number_of(receives ? start_receive(data, other) : start_send(data, other));
        result = handle_numbered<TheirRequest>(std::is_pointer_v<TheirRequest> ? 2 * number + 1 : number);
        return MPI_SUCCESS;
    } catch (...) {
        return their_error_code(raise_caught(name, comm));
    }
}

template <class TheirRequest>
constexpr Starts<TheirRequest> starts = {start<const void, TheirRequest>, start<void, TheirRequest>};

} // namespace
} // namespace shunt::mpi

using namespace shunt::mpi;

constinit const Support shunt_mpi_support = {op_from_closure,      errhandler_from_closure,
                                             keyval_from_closures, register_event_closure,
                                             set_dropped_closure,  free_with_closure,
                                             raise_error,          serve_other_abi,
                                             hide_calls,           starts<int>,
                                             starts<void*>};
