#pragma once

#include <mpi.h>
#include <pthread.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "framework/util/clock.hpp"
#include "mpi/core/report/payload.hpp"
#include "mpi/core/report/summary.hpp"

namespace shunt::mpi {

// Counts and times this process's MPI calls for as long as it exists. Everything needs the engine's lock.
//
// A call that a callback makes counts as one of its own, and its time is taken out of the call that ran the callback.
class Profile {
public:
    // Closes the lock's shortcut, which sends every Call here.
    Profile();
    ~Profile();
    Profile(const Profile&) = delete;
    Profile& operator=(const Profile&) = delete;

    // Null unless there is one.
    [[gnu::visibility("hidden")]] static Profile* running;

    // These are about the calling thread. enter() returns whether the call is counted, and the notes need that.
    bool enter(const char* name, Nanos since);
    void leave();
    void note_payload(Payload payload);
    void note_persistent(Payload payload, const MPI_Request* request);
    void note_start(MPI_Request request);
    // At any time. A call that fails has moved no data.
    void note_failure();
    void note_replacement(MPI_Request request, MPI_Request replacement);
    // The calls in between are not the program's, but a binding's own. Such pairs may be nested.
    void begin_hiding();
    void end_hiding();

    // With no transports.
    Summary summary(int rank) const;

private:
    struct Function {
        std::string name;
        std::uint64_t calls = 0;
        std::uint64_t bytes = 0;
        Nanos time = 0;
    };

    struct OpenCall {
        pthread_t thread;
        Function* function;
        Nanos since;
        Nanos in_callbacks = 0;
        Payload payload{};
        const MPI_Request* persistent = nullptr; // where the request that keeps the payload will be
    };

    OpenCall* innermost_call();
    bool is_hiding() const;
    void count(Function& function, Payload payload);

    Nanos began_ = monotonic_now();
    std::unordered_map<const char*, Function> functions_; // by the address of the name
    std::vector<OpenCall> open_calls_;                    // of all threads, in the order of entry
    std::vector<pthread_t> hiding_;
    std::unordered_map<MPI_Request, Payload> persistent_; // an entry lasts until its handle is used again
    Summary::Sizes sizes_{};

    Nanos inside_ = 0;
    Nanos counted_until_ = began_; // inside_ has all the time in MPI before this
};

} // namespace shunt::mpi
