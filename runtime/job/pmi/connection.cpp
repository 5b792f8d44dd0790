#include "runtime/job/pmi/connection.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "framework/util/clock.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/process.hpp"
#include "framework/util/text.hpp"

namespace shunt::pmi {
namespace {

constexpr Nanos time_to_read = 5 * second;
constexpr Nanos time_to_be_killed = 10 * second;

constinit Client* client = nullptr;
constinit std::atomic<pid_t> owner = 0; // never a child of fork()

// Until the launcher has read what is in a pipe (FIONREAD) or a socket (SIOCOUTQ).
void await_reader(int descriptor, unsigned long request) {
    const Nanos deadline = monotonic_now() + time_to_read;
    for (int unread = 0; ioctl(descriptor, request, &unread) == 0 && unread > 0 && monotonic_now() < deadline;)
        usleep(1000);
}

// Slurm lets a job go on when a rank exits without MPI_Finalize, and Hydra ends it, but may call that a success.
void end_job_at_exit(int code, void* /*unused*/) {
    if (owner != getpid()) return;
    fcloseall();
    report(format("exited with status %d without calling MPI_Finalize. Ending the job", code));
    abort_job(std::max(exit_status_for(code), 1));
}

// The program may finalize in an exit handler, and other libraries flush their files in destructors. A handler that is
// registered this late runs after them all.
[[gnu::destructor]] void check_last_of_all() {
    if (owner == getpid()) on_exit(end_job_at_exit, nullptr);
}

} // namespace

Client& open_connection() {
    SHUNT_ASSERT(owner != getpid());
    client = new Client(Client::from_environment());
    owner = getpid();
    unsetenv("PMI_FD");
    unsetenv("PMI_PORT");
    set_reporter_name(format("rank %d on %s", client->rank(), this_host_name().c_str()));
    set_speaks_for_host(parse_count(environment_variable("MPI_LOCALRANKID")).value_or(0) == 0);
    return *client;
}

void close_connection() {
    owner = 0;
    delete std::exchange(client, nullptr);
}

void abort_job(int status) {
    if (owner != getpid()) return;
    flush_standard_streams();
    // Hydra drops the output that it has not read when it hears of an abort, and that would include the reason.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        if (struct stat file{}; fstat(stream, &file) == 0 && S_ISFIFO(file.st_mode)) await_reader(stream, FIONREAD);
    }
    client->send_abort(status);
    if (client->server() == Server::slurm) {
        // Slurm ignores the status, and stops reading when a host's last task exits.
        await_reader(client->descriptor(), SIOCOUTQ);
    } else {
        // Hydra would take an exit for a second failure, and change the status.
        std::this_thread::sleep_for(std::chrono::nanoseconds(time_to_be_killed));
    }
    _exit(status);
}

} // namespace shunt::pmi
