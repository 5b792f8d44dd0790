#include "tools/mpirun/processes/coordinator.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <map>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/coordinator_client.hpp"
#include "tools/mpirun/processes/children.hpp"
#include "tools/mpirun/processes/output.hpp"

namespace shunt::launch {
namespace {

using coordination::Verb;

// The keeper is not yet reaped, so its number still names its session and no other.
void clear_up_after(pid_t keeper) {
    for (int round = 0; round < 3; ++round) { // a process may fork as the list is read
        for (const pid_t process : find_processes([&](const ParentAndSession& kin) { return kin.session == keeper; }))
            kill(process, SIGKILL);
    }
}

class Coordinator {
public:
    Coordinator(Children children, const Keep& keep) : children_(children), keep_(keep) {
        const sigset_t handled = handled_signals();
        std::signal(SIGCHLD, SIG_DFL);
        std::signal(SIGPIPE, SIG_IGN);
        sigprocmask(SIG_BLOCK, &handled, nullptr);
        signals_.reset(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
        if (!signals_) throw Error(Status::no_resources, "cannot make a signalfd: " + error_text(errno));
    }

    void start_job(const std::string& name, std::optional<SpawnRequest> spawned) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
            throw Error(Status::no_resources, "cannot make a socket: " + error_text(errno) + "; raise ulimit -n");
        Descriptor ours(ends[0]), theirs(ends[1]);
        Pipe lifeline = Pipe::make();
        fcntl(lifeline.writer.get(), F_SETFL, O_NONBLOCK);
        std::fflush(nullptr);

        ++jobs_started_;
        const pid_t keeper = fork();
        if (keeper < 0) throw Error(Status::no_resources, "cannot start a process: " + error_text(errno));
        if (keeper == 0) {
            ours.reset();
            lifeline.writer.reset();
            become_keeper({name, jobs_started_, std::move(spawned), std::move(lifeline.reader), std::move(theirs)});
        }
        jobs_[name] = {.keeper = keeper, .requests = std::move(ours), .lifeline = std::move(lifeline.writer)};
    }

    void adopt_job(const std::string& name, Descriptor requests) {
        ++jobs_started_;
        adopted_socket_.reset(fcntl(requests.get(), F_DUPFD_CLOEXEC, 0));
        jobs_[name] = {.requests = std::move(requests)};
    }

    int run() {
        while (!jobs_.empty()) {
            std::vector<pollfd> watched = {{signals_.get(), POLLIN, 0}};
            std::vector<std::string> names;
            for (const auto& [name, job] : jobs_) {
                watched.push_back({job.requests.get(), POLLIN, 0});
                names.push_back(name);
            }
            poll(watched.data(), watched.size(), -1);
            for (std::size_t index = 0; index < names.size(); ++index) {
                if (watched[index + 1].revents != 0) serve(names[index]);
            }
            if (watched[0].revents != 0) take_signals();
        }
        return status_;
    }

private:
    struct Job {
        pid_t keeper = 0; // 0 for a program that has no launcher
        Descriptor requests;
        Descriptor lifeline{};
        std::string parent{};                  // until the job has connected to it
        std::map<std::string, int> contacts{}; // by job, how many ranks of this one have contacts there
        bool is_starting = false;              // its failure is for its parent to handle
        bool is_over = false;                  // it has failed, or it is being ended, or it has no rank left
        bool was_connected_to_failure = false;
    };

    struct Service {
        std::string port;
        std::string publisher;
    };

    struct SpawnFailure {
        std::string reason;
        std::string parent;
    };

    [[noreturn]] void become_keeper(Assignment assignment) {
        jobs_.clear();
        signals_.reset();
        adopted_socket_.reset();
        if (children_ == Children::ranks) setsid();
        prctl(PR_SET_NAME, "shunt-keeper"); // so that it outlives a kill of all that is called mpirun
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        _exit(keep_(std::move(assignment)));
    }

    void take_signals() {
        for (signalfd_siginfo taken{}; read(signals_.get(), &taken, sizeof taken) == sizeof taken;) {
            const auto signal = static_cast<int>(taken.ssi_signo);
            if (signal == SIGCHLD) continue;
            const bool has_it = children_ == Children::launcher && is_from_the_keyboard(signal, taken.ssi_code);
            for (const auto& [name, job] : jobs_) {
                if (job.keeper != 0 && !has_it) kill(job.keeper, signal);
            }
            if (signal == SIGTSTP) raise(SIGSTOP);
        }
        std::vector<std::string> ended;
        for (const auto& [name, job] : jobs_) {
            if (job.keeper != 0 && end_of(job.keeper).si_pid != 0) ended.push_back(name);
        }
        for (const std::string& name : ended) reap(name);
    }

    static siginfo_t end_of(pid_t keeper) {
        siginfo_t end{};
        waitid(P_PID, keeper, &end, WEXITED | WNOHANG | WNOWAIT);
        return end;
    }

    void reap(const std::string& name) {
        Job& job = jobs_.at(name);
        for (pollfd unread{job.requests.get(), POLLIN, 0}; job.requests && poll(&unread, 1, 0) > 0;) serve(name);
        const siginfo_t end = end_of(job.keeper);
        if (end.si_code != CLD_EXITED) {
            clear_up_after(job.keeper);
            const std::string reason = "the process that ran the job was killed by " + signal_name(end.si_status);
            if (!job.is_starting) report(reason);
            note_failure(name, 128 + end.si_status, reason);
        }
        int wait_status = 0;
        waitpid(job.keeper, &wait_status, 0);
        if (job.is_starting) note_failure(name, 1, "the spawned job was ended before it had called MPI_Init");
        // A job that found a connected one dead fails with 1, and may have said so before the dead one's keeper could.
        const int status = job.is_starting ? 0 : shell_status(wait_status);
        if (status_ == 0 || (status_ == 1 && job.was_connected_to_failure && status != 0)) status_ = status;
        remove(name);
    }

    void remove(const std::string& name) {
        std::erase_if(services_, [&](const auto& entry) { return entry.second.publisher == name; });
        std::erase_if(spawn_failures_, [&](const auto& entry) { return entry.second.parent == name; });
        for (auto& [other_name, other] : jobs_) {
            if (other.parent == name) abandon(other);
        }
        jobs_.erase(name);
    }

    void serve(const std::string& name) {
        Job& job = jobs_.at(name);
        std::optional<WordReader> request = coordination::receive_message(job.requests);
        if (!request) {
            job.requests.reset();
            if (job.keeper != 0) return;
            note_failure(name, 1, "");
            return remove(name);
        }
        switch (const auto verb = static_cast<Verb>(request->next_count())) {
        case Verb::job_failed: {
            const int status = request->next_count();
            return note_failure(name, status, request->next());
        }
        case Verb::job_finalized: job.is_over = true; return;
        default: coordination::send_message(job.requests, answer(name, verb, *request));
        }
    }

    WordWriter answer(const std::string& name, Verb verb, WordReader& request) {
        WordWriter reply;
        if (verb == Verb::spawn) {
            spawn(name, coordination::read_spawn_request(request));
            return reply;
        }
        if (verb == Verb::rank_died) {
            const int rank = request.next_count();
            return reply.add_number(spread_death(name, rank, request.next_count() != 0));
        }
        const std::string subject = request.next(); // a job or a service
        switch (verb) {
        case Verb::why_spawn_failed:
            if (spawn_failures_.contains(subject)) reply.add(spawn_failures_[subject].reason);
            break;
        case Verb::stop_watching:
            // A job gives itself up if its MPI_Init fails. Before its first contact, its parent waits for the reason.
            if (subject == name && (jobs_.at(name).is_starting || jobs_.at(name).is_over)) break;
            spawn_failures_.erase(subject);
            if (jobs_.contains(subject)) abandon(jobs_[subject]);
            break;
        case Verb::note_connection: note_connection(jobs_.at(name), subject, request.next_number()); break;
        case Verb::publish: reply.add_number(services_.emplace(subject, Service{request.next(), name}).second); break;
        case Verb::look_up:
            if (services_.contains(subject)) reply.add(services_[subject].port);
            break;
        case Verb::unpublish: reply.add_number(services_.erase(subject) != 0); break;
        default: break;
        }
        return reply;
    }

    void spawn(const std::string& parent, const SpawnRequest& request) {
        try {
            if (jobs_.at(parent).is_over) throw Error(Status::failed, "this job is being ended");
            start_job(request.job, request);
            jobs_[request.job].parent = parent;
            jobs_[request.job].is_starting = true;
        } catch (const Error& error) {
            spawn_failures_[request.job] = {error.what(), parent};
        }
    }

    // A spawned job's first connection is to its parent.
    static void note_connection(Job& job, const std::string& other, std::int64_t change) {
        job.contacts[other] += static_cast<int>(change);
        if (job.contacts[other] <= 0) job.contacts.erase(other);
        if (job.is_over) return;
        job.is_starting = false;
        job.parent.clear();
    }

    // Once either side has let go, both have agreed to.
    std::vector<std::string> connected_to(const std::string& name) const {
        std::vector<std::string> found;
        for (const auto& [other_name, ranks] : jobs_.at(name).contacts) {
            const auto other = jobs_.find(other_name);
            if (other != jobs_.end() && !other->second.is_over && other->second.contacts.contains(name))
                found.push_back(other_name);
        }
        return found;
    }

    void note_failure(const std::string& name, int status, const std::string& reason) {
        Job& job = jobs_.at(name);
        if (std::exchange(job.is_over, true)) return;
        if (job.is_starting)
            spawn_failures_[name] = {reason, job.parent};
        else if (status_ == 0)
            status_ = status;
        end_jobs_connected_to(name);
    }

    void end_jobs_connected_to(const std::string& name) {
        for (const std::string& other : connected_to(name)) {
            if (std::exchange(jobs_[other].is_over, true)) continue;
            jobs_[other].was_connected_to_failure = true;
            notify(jobs_[other], {.kind = Notice::Kind::end});
            end_jobs_connected_to(other);
        }
    }

    // Its parent has given up on it, or has gone, or the two have failed to meet.
    static void abandon(Job& job) {
        job.is_starting = job.is_over = true;
        notify(job, {.kind = Notice::Kind::end});
    }

    bool spread_death(const std::string& name, int rank, bool was_last) {
        Notice notice{.kind = Notice::Kind::death, .rank = rank};
        name.copy(notice.job, sizeof notice.job - 1);
        const std::vector<std::string> others = connected_to(name);
        for (const std::string& other : others) notify(jobs_[other], notice);
        if (was_last && !others.empty()) jobs_.at(name).is_over = true;
        return !others.empty();
    }

    // A job that has no keeper, or whose keeper reads nothing, finds out over its lanes.
    static void notify(const Job& job, const Notice& notice) {
        [[maybe_unused]] const ssize_t written = write(job.lifeline.get(), &notice, sizeof notice);
    }

    const Children children_;
    const Keep& keep_;
    Descriptor signals_;
    Descriptor adopted_socket_; // stays open to the end, which the adopted program waits for
    std::map<std::string, Job> jobs_;
    std::map<std::string, Service> services_;
    std::map<std::string, SpawnFailure> spawn_failures_; // by job, until its parent stops watching it
    int jobs_started_ = 0;
    int status_ = 0;
};

} // namespace

int coordinate_first_job(Children children, const Keep& keep) {
    Coordinator coordinator(children, keep);
    coordinator.start_job(new_job_name(), std::nullopt);
    return coordinator.run();
}

int coordinate_for(const std::string& job, Descriptor requests, const Keep& keep) {
    Coordinator coordinator(Children::ranks, keep);
    coordinator.adopt_job(job, std::move(requests));
    return coordinator.run();
}

} // namespace shunt::launch
