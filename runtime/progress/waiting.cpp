// What a wait does when a round of progress has found nothing.
#include <sched.h>

#include <algorithm>

#include "runtime/progress/running.hpp"
#include "runtime/progress/sleep.hpp"

namespace shunt {

void Engine::idle(Wait& wait) {
    using Action = IdlePolicy::Action;
    IdlePolicy& policy = running_->idle_policy;
    const unsigned stride = wait.spins ? policy.rounds_between_decisions() : 1;
    if (++wait.idle_rounds % stride != 0) return;

    const Nanos now = monotonic_now();
    if (wait.idle_rounds == stride) wait.idle_since = now;
    const Nanos until_report = report_if_long(wait, now);
    switch (wait.spins ? policy.decide(now, now - wait.idle_since) : Action::sleep) {
    case Action::spin: break;
    case Action::yield:
        policy.yield(now);
        // Another thread may have brought a peer's addresses. Housekeeping could otherwise be hundreds of turns away.
        if (running_->was_woken.load(std::memory_order_relaxed) && running_->was_woken.exchange(false))
            run_housekeeping_now();
        break;
    case Action::sleep:
        // Housekeeping can deliver messages too. If this round has had some, the wait may be over already.
        if (rounds_until_housekeeping_ != rounds_between_housekeeping && !running_->doorbells.arm())
            policy.woke(sleep_on_descriptors(until_report, nullptr));
        wait.idle_rounds = 2 * stride - 1; // back to sleep unless the next round finds work
        break;
    }
}

// Returns the time until the report is due.
Nanos Engine::report_if_long(Wait& wait, Nanos now) {
    if (wait.began == 0) wait.began = now;
    if (!long_wait_ || wait.reported) return never;
    const Nanos left = wait.began + long_wait_->limit - now;
    wait.reported = left <= 0;
    if (wait.reported) long_wait_->report();
    return left;
}

// A thread that is alone keeps the lock. Returns the time.
Nanos Engine::sleep_on_descriptors(Nanos at_most, Waiter* among_threads) {
    std::vector<pollfd>& descriptors = running_->descriptors;
    descriptors.assign(1, {running_->wakeup.get(), POLLIN, 0});
    at_most = std::min(at_most, prepare_to_sleep(descriptors));
    if (!tasks_.empty()) at_most = 0;
    asleep_ = true;
    if (among_threads) {
        running_->waiters.begin_sleep(*among_threads, Waiter::Sleep::watching);
        const unsigned depth = lock_.leave_to_sleep(true);
        sleep_on(descriptors, at_most);
        lock_.return_from_sleep(depth, true);
        running_->waiters.end_sleep(*among_threads);
    } else {
        sleep_on(descriptors, at_most);
    }
    asleep_ = false;
    if (progress_thread_parked_) unpark_progress_thread();
    woke();
    const Nanos now = monotonic_now();
    run_housekeeping(now);
    return now;
}

void Engine::yield_after_poll() {
    run_housekeeping(monotonic_now());
    const unsigned depth = lock_.leave_all();
    sched_yield();
    lock_.reenter(depth);
}

} // namespace shunt
