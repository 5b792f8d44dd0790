#include "mpi/core/errhandler.hpp"

#include <mpi-ext.h>

#include <cstdarg>
#include <cstdio>
#include <new>

#include "framework/util/diagnostics.hpp"
#include "framework/util/text.hpp"
#include "mpi/core/call.hpp"
#include "mpi/core/error_codes.hpp"
#include "mpi/core/process.hpp"
#include "mpi/core/report/profile.hpp"

namespace shunt::mpi {

namespace {

// MPICH's MPI::ERRORS_THROW_EXCEPTIONS, by its number in abi.values. It returns, and MPICH's C++ library then throws.
constexpr std::uintptr_t errors_throw_exceptions = 0x14f;

// Ahead of other static initialisers, which may create objects that have a handler.
[[gnu::constructor(101)]] void predefine_handlers() {
    for (MPI_Errhandler handle : {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_ABORT, MPI_ERRORS_RETURN,
                                  handle_numbered<MPI_Errhandler>(errors_throw_exceptions)})
        (new Errhandler(Kind::none, nullptr))->predefine(handle);
}

constinit bool world_errhandler_is_shared = false;

struct FileNull : ErrorSource {
    FileNull() {
        errhandler = Errhandler::from(MPI_ERRORS_RETURN);
        predefine_number(number_of(MPI_FILE_NULL), Kind::none);
    }
};

ErrorSource* find_source(std::uintptr_t handle, Kind kind) {
    return static_cast<ErrorSource*>(handle_table.find(handle, kind));
}

// Where errors go that concern no object.
int raise_unattached(const char* call, const Failure& failure) {
    if (ErrorSource* self = find_source(number_of(MPI_COMM_SELF), Kind::communicator))
        return self->raise(call, failure);
    initial_errhandler().invoke(number_of(MPI_COMM_NULL), call, failure);
    return failure.code;
}

int class_of(Status status) {
    switch (status) {
    case Status::truncated: return MPI_ERR_TRUNCATE;
    case Status::peer_died: return MPIX_ERR_PROC_FAILED;
    case Status::revoked: return MPIX_ERR_REVOKED;
    case Status::no_resources: return MPI_ERR_NO_MEM;
    default: return MPI_ERR_OTHER;
    }
}

} // namespace

void fail(int error_code, const char* pattern, ...) {
    char text[2048];
    va_list values;
    va_start(values, pattern);
    std::vsnprintf(text, sizeof text, pattern, values);
    va_end(values);
    throw Failure(error_code, text);
}

void fail_with_status(Status status, int peer) {
    if (status == Status::revoked) fail(class_of(status), "the communicator has been revoked");
    if (is_loss(status)) throw Failure(class_of(status), process.pml->describe_loss(peer));
    if (status == Status::truncated)
        fail(MPI_ERR_TRUNCATE, "%s sent more data than this rank has room for", describe_process(peer).c_str());
    fail(class_of(status), "communication with %s failed", describe_process(peer).c_str());
}

void fail_as_unsupported() {
    fail(MPI_ERR_UNSUPPORTED_OPERATION, "Shunt does not implement this function; docs/mpi-coverage.md lists all such");
}

Failure caught_failure() {
    try {
        throw;
    } catch (const Failure& failure) {
        return failure;
    } catch (const Error& error) {
        return {class_of(error.status()), error.what()};
    } catch (const std::bad_alloc&) {
        return {MPI_ERR_NO_MEM, "out of memory"};
    } catch (const std::length_error&) {
        return {MPI_ERR_NO_MEM, "out of memory"};
    } catch (const std::exception& error) {
        return {MPI_ERR_UNKNOWN, error.what()};
    }
    // Anything else, such as a thread's cancellation, passes through to the user's code.
}

Errhandler& Errhandler::require_for(Kind kind) {
    if (kind_ != Kind::none && kind_ != kind)
        fail(MPI_ERR_ERRHANDLER, "the error handler was created for another kind of object");
    return *this;
}

void Errhandler::invoke(std::uintptr_t object, const char* call, const Failure& failure) {
    const std::string message = format("%s: %s", call, failure.what());
    note_latest_error(failure.code, message);
    if (function_) {
        const Ref<Errhandler> keep = *this;
        const Engine::Released released;
        function_(object, failure.code);
    } else if (handle() != MPI_ERRORS_RETURN && number_of(handle()) != errors_throw_exceptions) {
        const std::string reason = format("%s (%s)", message.c_str(), error_name(failure.code).c_str());
        report(reason);
        abort_job(failure.code, reason);
    }
}

ErrorSource& ErrorSource::behind(std::uintptr_t handle, Kind kind) {
    if (kind == Kind::file && handle == number_of(MPI_FILE_NULL)) {
        static auto* const null = new FileNull;
        return *null;
    }
    ErrorSource* source = find_source(handle, kind);
    if (!source) fail_for_handle(handle, kind);
    return *source;
}

int ErrorSource::raise(const char* call, const Failure& failure) {
    if (world_errhandler_is_shared && number() == number_of(MPI_COMM_SELF) &&
        errhandler->handle() == MPI_ERRORS_ARE_FATAL) {
        if (ErrorSource* world = find_source(number_of(MPI_COMM_WORLD), Kind::communicator))
            return world->raise(call, failure);
    }
    errhandler->invoke(number(), call, failure);
    return failure.code;
}

int raise_caught(const char* call, std::uintptr_t handle, Kind kind) {
    if (Profile::running) Profile::running->note_failure();
    ErrorSource* source = find_source(handle, kind);
    try {
        throw;
    } catch (const FailureAt& failure) {
        if (failure.source) return failure.source->raise(call, failure);
    } catch (const std::exception&) {
        // Taken up below.
    }
    if (!source && kind == Kind::file) source = &file_null();
    return source ? source->raise(call, caught_failure()) : raise_unattached(call, caught_failure());
}

int raise_caught(const char* call, GivenHandler route) {
    const Failure failure = caught_failure();
    Errhandler* handler = Errhandler::find(route.errhandler);
    if (!handler || failure.code == MPI_ERR_ERRHANDLER) return raise_unattached(call, failure);
    handler->invoke(route.kind == Kind::session ? number_of(MPI_SESSION_NULL) : number_of(MPI_COMM_NULL), call,
                    failure);
    return failure.code;
}

int raise_caught(const char* /*call*/, ReturnOnly /*route*/) {
    const int code = caught_failure().code;
    if (code >= MPI_T_ERR_CANNOT_INIT || code == MPI_ERR_UNSUPPORTED_OPERATION) return code;
    return code == MPI_ERR_NO_MEM ? MPI_T_ERR_MEMORY : MPI_T_ERR_INVALID;
}

void share_world_errhandler() {
    world_errhandler_is_shared = true;
}

void free_errhandler(MPI_Errhandler& handle) {
    Errhandler::from(handle).drop_handle();
    handle = MPI_ERRHANDLER_NULL;
}

void call_errhandler(ErrorSource& source, int error_code) {
    source.raise(Call::latest, Failure(error_code, "the application raised an error"));
}

} // namespace shunt::mpi
