// What the libraries of other languages and ABIs need from libmpi_abi beyond the standard's functions. It is private to
// one build of Shunt. Handles and error codes are the standard ABI's.
#pragma once

#include <mpi.h>

#include "mpi/coll/op.hpp"
#include "mpi/core/attributes.hpp"
#include "mpi/core/errhandler.hpp"
#include "mpi/tool/event_callbacks.hpp"

namespace shunt::mpi {

// MPI_Isend and MPI_Irecv, giving the request and the error code as another ABI has them. Its library can then jump to
// these rather than call them, which takes half of the cost of translation off a stream of short messages.
template <class TheirRequest>
struct Starts {
    int (*Isend)(const void* buf, int count, MPI_Datatype, int dest, int tag, MPI_Comm, TheirRequest* request);
    int (*Irecv)(void* buf, int count, MPI_Datatype, int source, int tag, MPI_Comm, TheirRequest* request);
};

// Each function behaves as an MPI call of the name `call` would, and returns its error code. A callback of another
// language or ABI needs translating, so it comes as a closure, which lives as long as the new object.
struct Support {
    int (*create_op)(const char* call, Op::Function function, bool large, bool commutative, MPI_Op* op);
    int (*create_errhandler)(const char* call, Kind kind, Errhandler::Function function, MPI_Errhandler* errhandler);
    int (*create_keyval)(const char* call, Kind kind, Keyval::Copy on_copy, Keyval::Delete on_erase, int* keyval);

    int (*register_event_callback)(MPI_T_event_registration, MPI_T_cb_safety, MPI_Info, void* state,
                                   EventCallback callback);
    int (*set_dropped_handler)(MPI_T_event_registration, DroppedHandler handler);
    int (*free_event_registration)(MPI_T_event_registration, void* state, FreeCallback on_free);

    // Takes an error to the communicator's handler.
    int (*raise)(const char* call, MPI_Comm comm, int error_class, const char* text);

    // The C library of another ABI calls this as it loads, with its translation of error codes. Such a program may
    // expect errors that concern no object to go to MPI_COMM_WORLD, so this also has MPI_COMM_SELF share that one's
    // handler.
    void (*serve_other_abi)(int (*their_error_code)(int));

    void (*hide_calls)(bool begins); // see HiddenCalls

    Starts<int> starts_giving_number;        // the request is the standard handle's number
    Starts<void*> starts_giving_odd_pointer; // it is twice that, plus one
};

} // namespace shunt::mpi

extern "C" [[gnu::visibility("default")]] const shunt::mpi::Support shunt_mpi_support;

namespace shunt::mpi {

// Lasts while a binding makes calls for its own needs, which mpi_report must not take for the program's.
class HiddenCalls {
public:
    HiddenCalls() { shunt_mpi_support.hide_calls(true); }
    ~HiddenCalls() { shunt_mpi_support.hide_calls(false); }
    HiddenCalls(const HiddenCalls&) = delete;
    HiddenCalls& operator=(const HiddenCalls&) = delete;
};

} // namespace shunt::mpi
