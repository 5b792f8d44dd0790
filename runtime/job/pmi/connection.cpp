#include "runtime/job/pmi/connection.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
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
#include "runtime/job/last_output.hpp"

namespace shunt::pmi {
namespace {

constexpr Nanos time_to_be_killed = 10 * second;

constinit Client* client = nullptr;
constinit std::atomic<pid_t> owner = 0; // never a child of fork()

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
    await_starter();
    await_readers_of_output();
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
