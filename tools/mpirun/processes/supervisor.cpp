#include "tools/mpirun/processes/supervisor.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {
namespace {

constexpr int timed_out = 124; // as from timeout(1)

bool ends_the_job(int signal) {
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

} // namespace

bool is_from_the_keyboard(int signal, int code) {
    return code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT || signal == SIGTSTP);
}

sigset_t handled_signals() {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGCHLD}) {
        sigaddset(&set, signal);
    }
    struct sigaction hangup {};
    sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaddset(&set, SIGHUP); // it is ignored under nohup
    return set;
}

Supervisor::Supervisor(Children children, const Options& options, Descriptor lifeline)
    : keeps_ranks_(children == Children::ranks),
      lifeline_(std::move(lifeline)),
      kill_delay_(kill_delay.duration() + (keeps_ranks_ ? 0 : 10 * second)) {
    if (options.timeout != never) {
        limit_time(options.timeout, timed_out,
                   "the job is still running after its timeout of " + options.timeout_text + " s; ending it");
    }
    const sigset_t handled = handled_signals();
    signals_.reset(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) throw Error(Status::no_resources, "cannot make a signalfd: " + error_text(errno));
}

int Supervisor::watch() {
    for (;;) {
        std::vector<Exit> exits;
        const bool any_left = reap(exits);
        handle_exits(exits);
        if (!any_left) return status_;
        // What a rank left behind, such as a compressor of its output, gets the usual delay to end by itself.
        if (running_ == 0 && !strays_told_ && tell_strays_at_ == never) {
            tell_strays_at_ = monotonic_now() + (ending_ ? 0 : kill_delay_);
        }
        act_on_time();
        if (running_ == 0 && monotonic_now() - 10 * second > kill_at_) return status_; // they cannot be found or killed
        wait(news_descriptor(),
             std::min({timeout_at_, tell_strays_at_, std::max(kill_at_, monotonic_now() + 50 * millisecond)}));
    }
}

void Supervisor::await(int descriptor) {
    for (Nanos give_up_at = never;;) {
        if (interrupted_ && give_up_at == never) give_up_at = monotonic_now() + kill_delay_ + second;
        if (wait(descriptor, std::min(give_up_at, timeout_at_)) || monotonic_now() >= give_up_at) return;
        act_on_time();
    }
}

void Supervisor::adopt(pid_t child) {
    children_.push_back(child);
    ++running_;
}

void Supervisor::fail(int status, const std::string& message) {
    if (std::exchange(failed_, true)) return;
    status_ = status;
    if (!message.empty()) say(message);
}

void Supervisor::end_job(int signal) {
    if (std::exchange(ending_, true)) return;
    kill_at_ = std::min(kill_at_, monotonic_now() + kill_delay_);
    signal_children(signal);
    if (keeps_ranks_) signal_children(SIGCONT);
}

void Supervisor::limit_time(Nanos span, int status, std::string message) {
    const Nanos limit = monotonic_now() + span;
    if (limit >= timeout_at_) return;
    timeout_at_ = limit;
    timeout_status_ = status;
    timeout_message_ = std::move(message);
}

// Returns whether this process has any child left. As a subreaper, it has one for as long as it has any descendant.
bool Supervisor::reap(std::vector<Exit>& exits) {
    for (;;) {
        int status = 0;
        const pid_t process = waitpid(-1, &status, WNOHANG);
        if (process <= 0) return process == 0;
        const auto child = std::find(children_.begin(), children_.end(), process);
        if (child == children_.end()) continue;
        *child = 0;
        --running_;
        exits.push_back({static_cast<int>(child - children_.begin()), status});
    }
}

// Returns whether the descriptor is readable.
bool Supervisor::wait(int descriptor, Nanos deadline) {
    constexpr Nanos longest = 3600 * second;
    const Nanos span = std::clamp<Nanos>(deadline - monotonic_now(), 0, longest);
    pollfd watched[] = {{descriptor, POLLIN, 0}, {signals_.get(), POLLIN, 0}, {lifeline_.get(), POLLIN, 0}};
    poll(watched, std::size(watched), static_cast<int>((span + millisecond - 1) / millisecond));
    if (watched[1].revents != 0) take_signals();
    if (watched[2].revents != 0) read_lifeline();
    return watched[0].revents != 0;
}

void Supervisor::read_lifeline() {
    Notice notice{};
    if (read(lifeline_.get(), &notice, sizeof notice) == sizeof notice) return handle_notice(notice);
    lifeline_.reset();
    interrupted_ = true;
    fail(128 + SIGKILL, "");
    if (keeps_ranks_) kill_at_ = monotonic_now();
    end_job(SIGTERM);
}

void Supervisor::take_signals() {
    for (signalfd_siginfo taken{}; read(signals_.get(), &taken, sizeof taken) == sizeof taken;) {
        const auto signal = static_cast<int>(taken.ssi_signo);
        if (!keeps_ranks_ && is_from_the_keyboard(signal, taken.ssi_code)) continue;
        if (ends_the_job(signal)) {
            // Only a second Ctrl-C is impatience: timeout(1) and batch systems send their signal twice.
            if (std::exchange(interrupted_, true) && signal == SIGINT) kill_at_ = monotonic_now();
            fail(128 + signal, "ending the job on " + signal_name(signal));
            end_job(signal);
        } else if (signal != SIGCHLD) {
            signal_children(signal == SIGTSTP && keeps_ranks_ ? SIGSTOP : signal);
        }
    }
}

void Supervisor::signal_children(int signal) {
    // A wrapper script and the program that it started are both to stop, continue or end.
    const bool whole_group = keeps_ranks_ && signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGALRM;
    for (const pid_t child : children_) {
        if (child != 0 && (!whole_group || kill(-child, signal) != 0)) kill(child, signal);
    }
}

// Those whose parents have died. Their own children come to the supervisor in turn.
void Supervisor::signal_strays(int signal) const {
    const pid_t supervisor = getpid();
    for (const pid_t stray : find_processes([&](const ParentAndSession& kin) { return kin.parent == supervisor; })) {
        kill(stray, signal);
    }
}

void Supervisor::act_on_time() {
    const Nanos now = monotonic_now();
    if (now >= timeout_at_) {
        timeout_at_ = never;
        interrupted_ = true;
        fail(timeout_status_, timeout_message_);
        end_job(SIGTERM);
    }
    if (now >= tell_strays_at_) {
        tell_strays_at_ = never;
        strays_told_ = true;
        kill_at_ = std::min(kill_at_, now + kill_delay_);
        signal_strays(SIGTERM);
    }
    if (now >= kill_at_) {
        signal_children(SIGKILL);
        signal_strays(SIGKILL);
    }
}

} // namespace shunt::launch
