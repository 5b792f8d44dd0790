#include "runtime/job/singleton.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "framework/util/installation.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/coordinator_client.hpp"
#include "runtime/topology/locality.hpp"
#include "runtime/topology/topology.hpp"

namespace shunt {
namespace {

// mpirun forks at once and its first process exits, so that the program has no child that it does not know of.
Descriptor start_coordinator(const std::string& job) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        throw Error(Status::no_resources,
                    "cannot make a socket for mpirun: " + error_text(errno) + "; raise ulimit -n");
    Descriptor ours(ends[0]);
    const Descriptor theirs(ends[1]);

    const std::string mpirun = installed_program("mpirun");
    const char* const arguments[] = {mpirun.c_str(), coordination::serve_option, job.c_str(), nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    pid_t process = 0;
    const int error = posix_spawn(&process, arguments[0], &actions, nullptr, const_cast<char**>(arguments), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        throw Error(Status::failed, format("cannot run %s, which a program without a launcher needs for this: %s",
                                           mpirun.c_str(), error_text(error).c_str()));
    }
    while (waitpid(process, nullptr, 0) < 0 && errno == EINTR) continue;
    return ours;
}

// Starts a coordinator when one is first needed.
class ServicesOnDemand final : public LauncherServices {
public:
    explicit ServicesOnDemand(std::string job) : job_(std::move(job)) {}
    ~ServicesOnDemand() override {
        if (running()) running()->report_finalized();
    }

    bool reaches_other_hosts() const override { return false; }
    std::string spawn(const SpawnRequest& request) override { return started().spawn(request); }
    std::optional<std::string> why_spawn_failed(const std::string& job) override {
        return started().why_spawn_failed(job);
    }
    void stop_watching(const std::string& job, bool has_connected) override {
        started().stop_watching(job, has_connected);
    }
    void note_connection(const std::string& job, bool is_connected) override {
        if (running()) running()->note_connection(job, is_connected);
    }
    bool publish(const std::string& service, const std::string& port) override {
        return started().publish(service, port);
    }
    std::optional<std::string> look_up(const std::string& service) override {
        return running() ? running()->look_up(service) : std::nullopt;
    }
    bool unpublish(const std::string& service) override { return running() && running()->unpublish(service); }

private:
    static CoordinatorClient* running() { return getpid() == owner_ ? client_ : nullptr; }

    CoordinatorClient& started() {
        const std::lock_guard lock(mutex_);
        if (!client_) {
            client_ = new CoordinatorClient(start_coordinator(job_));
            owner_ = getpid();
            std::atexit(await_spawned_jobs);
        }
        return *client_;
    }

    // As mpirun would, so that all their output is there when the program has ended.
    static void await_spawned_jobs() {
        flush_standard_streams();
        if (running()) running()->await_end();
    }

    const std::string job_;
    std::mutex mutex_;
    static inline CoordinatorClient* client_ = nullptr; // needed until the process exits
    static inline std::atomic<pid_t> owner_ = 0;        // never a child of fork()
};

class Singleton final : public LaunchedJob {
public:
    Singleton()
        : LaunchedJob({.job = new_job_name(),
                       .host = this_host_name(),
                       .universe_size = std::max(CpuSet::affinity_of(0).count(), 1)}) {}

    void publish(const std::string& bytes) override { address_book().add(0, bytes); }
    void start_lookup(int /*peer*/, std::function<void(bool)> done) override { done(true); }
    void start_fence(std::span<const int> /*peers*/, std::function<void(bool)> done) override { done(true); }
    bool fence_brings_addresses() const override { return true; }
    void check_for_absence(std::optional<int> /*peer*/, std::function<void()> /*is_absent*/) override {}
    void announce(Standing /*standing*/) override {}
    int distance_to(const char* device) override { return distance_to_device(device); }
    LauncherServices& services() override { return services_; }

    [[noreturn]] void abort(int status, const std::string& /*reason*/) override {
        flush_standard_streams();
        _exit(exit_status_for(status));
    }

private:
    ServicesOnDemand services_{identity_.job};
};

} // namespace

std::unique_ptr<LaunchedJob> make_singleton_job() {
    return std::make_unique<Singleton>();
}

std::unique_ptr<LauncherServices> make_services_on_demand(const std::string& job) {
    return std::make_unique<ServicesOnDemand>(job);
}

} // namespace shunt
