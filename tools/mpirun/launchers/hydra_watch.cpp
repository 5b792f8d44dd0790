#include "tools/mpirun/launchers/hydra_watch.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "framework/util/diagnostics.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/last_output.hpp"
#include "runtime/job/lifeline.hpp"
#include "runtime/job/pmi/client.hpp"
#include "runtime/job/spawn_guard.hpp"
#include "runtime/job/starter.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {
namespace {

constexpr int milliseconds_to_be_killed = 10000;

bool is_closed_by_hydra(int socket, int milliseconds) {
    pollfd closed{socket, 0, 0};
    return poll(&closed, 1, milliseconds) > 0;
}

// Hydra signals all of a rank's processes. The other ranks then have the signal too, and may need time to act on it.
bool is_job_ending() {
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) == 1 || sigismember(&pending, SIGINT) == 1;
}

std::string describe_end(int wait_status, bool has_joined) {
    if (WIFSIGNALED(wait_status)) {
        const int signal = WTERMSIG(wait_status);
        return format("was killed by %s (%s)", signal_name(signal).c_str(), strsignal(signal));
    }
    return format("exited with status %d%s", WEXITSTATUS(wait_status),
                  has_joined ? " without calling MPI_Finalize" : "");
}

[[noreturn]] void watch(pid_t starter, int socket, LifelineMonitor& lifeline, bool is_quiet) {
    prctl(PR_SET_NAME, "shunt-watcher");
    int wait_status = 0;
    while (waitpid(starter, &wait_status, 0) < 0 && errno == EINTR) continue;
    const bool has_broken = lifeline.has_broken();
    const bool has_failed = has_broken || (wait_status != 0 && !lifeline.has_had_goodbye());
    if (!has_failed || is_job_ending() || is_closed_by_hydra(socket, 0)) end_as(wait_status);

    if (!is_quiet) {
        report(format("rank %s on %s %s", environment_variable("PMI_RANK").c_str(), this_host_name().c_str(),
                      describe_end(wait_status, has_broken).c_str()));
    }
    const int status = std::max(shell_status(wait_status), 1);
    await_readers_of_output();
    pmi::send_abort(socket, status);
    is_closed_by_hydra(socket, milliseconds_to_be_killed); // an exit now could change the job's status
    _exit(status);
}

} // namespace

void watch_rank_for_hydra() {
    const std::string wanted = environment_variable(hydra_watch_variable);
    unsetenv(hydra_watch_variable);
    const std::optional<int> socket = pmi::inherited_socket();
    if (wanted.empty() || !socket || environment_variable("PMI_SIZE") == "1") return;

    LifelineMonitor lifeline;
    const pid_t watcher = getpid();
    setenv(LifelineMonitor::watcher_variable, lifeline.value().c_str(), 1);
    setenv(starter_process_variable, format("%d,%d", watcher, getppid()).c_str(), 1);
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t starter = fork();
    if (starter < 0)
        throw Error(Status::no_resources, "cannot start another process: " + error_text(errno) + ". Raise ulimit -u");
    if (starter > 0) watch(starter, *socket, lifeline, wanted == "quiet");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != watcher) _exit(1);
    sigprocmask(SIG_SETMASK, &before, nullptr);
}

} // namespace shunt::launch
