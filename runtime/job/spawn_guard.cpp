#include "runtime/job/spawn_guard.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "framework/util/control_socket.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launcher_services.hpp"
#include "runtime/job/lifeline.hpp"
#include "runtime/job/pmix_job.hpp"
#include "runtime/job/port_name.hpp"

namespace shunt {
namespace {

constexpr char guard_variable[] = "SHUNT_MPIRUN_GUARD";

// Returns its wait status, and whether it has released the guard.
std::pair<int, bool> await_end(pid_t child, const ControlSocket& socket) {
    const std::optional<PortName> port = PortName::parse(environment_variable(parent_port_variable));
    sigset_t end_of_child;
    sigemptyset(&end_of_child);
    sigaddset(&end_of_child, SIGCHLD);
    int wait_status = 0;
    bool is_released = false;
    Descriptor none;
    while (waitpid(child, &wait_status, is_released ? 0 : WNOHANG) != child) {
        const timespec pause{1, 0};
        if (is_released || sigtimedwait(&end_of_child, nullptr, &pause) > 0) continue;
        is_released = socket.receive<char>(none).has_value();
        if (is_released || !port || !port->is_closed()) continue;
        is_released = socket.receive<char>(none).has_value(); // a success closes the port too
        if (!is_released) kill(child, SIGKILL);
    }
    return {wait_status, is_released || socket.receive<char>(none)};
}

[[noreturn]] void guard(pid_t child, const ControlSocket& socket) {
    const auto [wait_status, is_released] = await_end(child, socket);
    sigset_t pending;
    sigpending(&pending);
    if (is_released || sigismember(&pending, SIGTERM) != 0) end_as(wait_status);
    const std::string how = WIFEXITED(wait_status) ? format("exited with status %d", WEXITSTATUS(wait_status))
                                                   : "was killed by " + signal_name(WTERMSIG(wait_status));
    declare_failed_spawn_to_pmix(format("rank %s of the spawned job on %s %s before MPI_Init had returned",
                                        environment_variable("PMIX_RANK").c_str(), this_host_name().c_str(),
                                        how.c_str()));
    _exit(0);
}

} // namespace

// The launcher signals the whole process group, so the guard need pass nothing on.
void continue_under_guard() {
    const ControlSocket socket;
    setenv(guard_variable, control_address_text(socket.address()).c_str(), 1);
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t parent = getpid(), child = fork();
    if (child < 0) throw Error(Status::no_resources, "cannot start a process: " + error_text(errno));
    if (child > 0) guard(child, socket);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    sigprocmask(SIG_SETMASK, &before, nullptr);
}

void end_as(int wait_status) {
    if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(wait_status));
    std::signal(WTERMSIG(wait_status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, nullptr);
    raise(WTERMSIG(wait_status));
    _exit(1);
}

bool is_under_guard() {
    return std::getenv(guard_variable) != nullptr;
}

void release_guard() {
    if (const auto guard = parse_control_address(environment_variable(guard_variable)))
        ControlSocket().send(*guard, '\0');
    unsetenv(guard_variable);
}

} // namespace shunt
