#include "runtime/progress/progress_thread.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include <algorithm>

#include "framework/util/diagnostics.hpp"
#include "framework/util/signals_blocked.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/progress/running.hpp"
#include "runtime/progress/sleep.hpp"

namespace shunt {
namespace {

constexpr Nanos shortest_check_interval = 10 * millisecond;
// So that the checks of all the ranks on a core take only a small part of it.
constexpr Nanos check_interval_for_each_rank = 1250 * microsecond;
constexpr Nanos short_operation = 100 * microsecond;
constexpr Nanos longest_background_interval = 4 * millisecond;
// A peer's answer usually follows at once, and sleeping in between would cost more than waiting for it.
constexpr int quiet_rounds_before_sleep = 16;

// The progress thread shares a core with a computing rank. Asking for short time slices lets it preempt that rank on
// waking (Linux 6.12 and later; older kernels ignore the request and preempt anyway).
void ask_for_prompt_wakeups() {
    struct {
        std::uint32_t size, policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t runtime, deadline, period;
    } attributes{sizeof attributes, SCHED_OTHER, 0, getpriority(PRIO_PROCESS, 0), 0, 100 * microsecond, 0, 0};
    if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

} // namespace

ProgressThread::ProgressThread(Engine& served, const Waiters& waiters, int ranks_per_core)
    : engine_(served),
      waiters_(waiters),
      check_interval_(std::max(shortest_check_interval, ranks_per_core * check_interval_for_each_rank)),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) {
    if (!timer_) throw Error(Status::no_resources, "cannot create a timer: " + error_text(errno) + "; raise ulimit -n");
    const SignalsBlocked blocked;
    try {
        thread_ = std::thread([this] { run(); });
    } catch (const std::system_error& error) {
        throw Error(Status::no_resources,
                    format("cannot start the progress thread: %s; raise ulimit -u", error.what()));
    }
}

ProgressThread::~ProgressThread() {
    stop();
}

void ProgressThread::stop() {
    if (stopping_.exchange(true)) return;
    alarm(0);
    thread_.join();
}

void ProgressThread::alarm(Nanos delay) {
    const itimerspec when{{}, to_timespec(delay + 1)}; // zero would disarm it
    timerfd_settime(timer_.get(), 0, &when, nullptr);
}

void ProgressThread::run() {
    pthread_setname_np(pthread_self(), "shunt-progress");
    ask_for_prompt_wakeups();
    try {
        while (!stopping_) {
            descriptors_.assign(1, {timer_.get(), POLLIN, 0});
            const Nanos sleep = is_needed() && engine_.lock_.try_enter_as_progress_thread() ? serve() : rest();
            sleep_on(descriptors_, sleep);
        }
    } catch (const std::exception& error) {
        report(format("cannot go on communicating: %s", error.what()));
        std::_Exit(1);
    }
}

bool ProgressThread::is_needed() {
    if (in_charge_ && engine_.progress_thread_parked_.load(std::memory_order_relaxed)) return true;
    const Nanos now = monotonic_now();
    if (std::exchange(in_charge_, false)) next_check_ = now + check_interval_;

    // The application may add to a batch, unaware, just as we clear this. So watch on a little longer.
    if (engine_.flush_timer_set_.exchange(false)) watch_batches_until_ = now + flush_delay / 2;
    if (engine_.asleep_) return false;
    const bool batch_waits = batch_is_overdue();
    if (background_work_is_unattended(now) || batch_waits) return true;
    if (now < next_check_) return false;
    next_check_ = now + check_interval_;
    return !engine_.housekeeping_ran_.exchange(false, std::memory_order_relaxed);
}

bool ProgressThread::batch_is_overdue() {
    const unsigned flushes = engine_.flushes_.load(std::memory_order_relaxed);
    return std::exchange(flushes_seen_, flushes) == flushes && engine_.flush_wanted();
}

bool ProgressThread::has_background_work() const {
    return engine_.has_chore(Engine::has_posted_tasks) || engine_.background_begun_.load(std::memory_order_relaxed) !=
                                                              engine_.background_ended_.load(std::memory_order_relaxed);
}

// A program that finishes one short operation after another needs no help, though it is caught between two calls, and
// neither does one that waits for a long one. Frequent looks would only slow it, so they grow rarer until one has found
// work to do.
bool ProgressThread::background_work_is_unattended(Nanos now) {
    const unsigned total = engine_.background_ended_.load(std::memory_order_relaxed);
    const unsigned ended = total - std::exchange(background_ended_seen_, total);
    const bool is_brisk = ended > 2 && now - background_seen_at_ < ended * short_operation;
    const bool has_work = has_background_work();
    background_seen_at_ = now;
    // The application may begin work, unaware, just as we clear the flag. So look once more after that.
    const bool looks_again = has_work || ended != 0 || engine_.background_watched_.exchange(false);
    background_interval_ = looks_again ? background_backoff_ : never;
    if (has_work || ended != 0) background_backoff_ = std::min(2 * background_backoff_, longest_background_interval);
    return has_work && !is_brisk && !waiters_.any();
}

// Called with the lock, and gives it up. Returns how long to sleep on the descriptors.
Nanos ProgressThread::serve() {
    Driver& driver = *engine_.driver_;
    engine_.progress_thread_parked_.store(false, std::memory_order_relaxed);
    engine_.flush_timer_set_.store(true, std::memory_order_relaxed); // our own batches need no alarm
    engine_.background_watched_.store(true, std::memory_order_relaxed);
    if (has_background_work()) background_backoff_ = flush_delay;
    engine_.woke();
    for (int quiet = 0; quiet < quiet_rounds_before_sleep && !engine_.lock_.application_waits();) {
        if (engine_.flush_wanted()) engine_.flush();
        const int events = driver.progress();
        engine_.run_timers(monotonic_now()); // before the chores, which may wait for what this delivers
        quiet = events + engine_.do_background_chores() != 0 ? 0 : quiet + 1;
        if (quiet == quiet_rounds_before_sleep && engine_.running_->doorbells.arm()) --quiet;
    }
    if (engine_.flush_wanted()) engine_.flush();
    engine_.flush_timer_set_.store(false, std::memory_order_relaxed);
    engine_.background_watched_.store(false, std::memory_order_relaxed);

    in_charge_ = !engine_.lock_.application_waits();
    // Cut short, it may have left a backlog that the application's next call will not attend to.
    if (!in_charge_) engine_.flush_wanted_.store(true, std::memory_order_relaxed);
    const Nanos sleep = in_charge_ ? engine_.prepare_to_sleep(descriptors_) : flush_delay;
    engine_.progress_thread_parked_.store(in_charge_, std::memory_order_relaxed);
    engine_.lock_.leave_as_progress_thread();
    return sleep;
}

// Returns how long to leave the application alone.
Nanos ProgressThread::rest() {
    in_charge_ = false;
    const Nanos now = monotonic_now();
    if (engine_.flush_wanted() || now < watch_batches_until_) return flush_delay;
    if (engine_.asleep_) {
        engine_.progress_thread_parked_ = true;
        if (engine_.asleep_) return never; // it unparks us when it wakes
    }
    if (background_interval_ == never && has_background_work()) return flush_delay;
    return std::min(background_interval_, next_check_ > now ? next_check_ - now : check_interval_);
}

} // namespace shunt
