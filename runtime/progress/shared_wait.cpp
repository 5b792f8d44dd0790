#include "runtime/progress/shared_wait.hpp"

#include <algorithm>
#include <optional>

#include "runtime/progress/futex.hpp"
#include "runtime/progress/running.hpp"

namespace shunt {
namespace {

using Action = IdlePolicy::Action;

// A thread that has just got the engine mostly makes a few calls, and then polls for all. A waiter leaves it that long.
constexpr Nanos shortest_stand_by = 3 * microsecond;
constexpr Nanos longest_stand_by = 16 * microsecond;
// How long a sleeping waiter may go unserved when a busy thread stops calling MPI.
constexpr Nanos nap_time = 250 * microsecond;

struct ThisThread {
    std::optional<IdlePolicy> policy; // each thread learns for itself whether it shares its core
    bool was_served = false;          // in its last wait, by a thread on another core
};
thread_local ThisThread this_thread;

} // namespace

void Engine::wait_among_threads(Condition condition, bool spins) {
    SharedWait(*this, condition, spins, false).wait();
}

bool Engine::delegation_pays() const {
    return this_thread.was_served && running_ && !held() && !lock_.is_shortcut_closed();
}

void Engine::delegate(Condition step) {
    SharedWait(*this, step, true, true).delegate();
}

SharedWait::SharedWait(Engine& served, Condition condition, bool spins, bool delegated)
    : self_(condition, delegated),
      engine_(served),
      waiters_(served.running_->waiters),
      policy_(this_thread.policy
                  ? *this_thread.policy
                  : this_thread.policy.emplace(served.settings_.oversubscribed, served.settings_.ranks_per_core)),
      wait_{.spins = spins} {}

void SharedWait::wait() {
    waiters_.add(self_);
    poll_until_released();
    conclude();
}

void SharedWait::delegate() {
    waiters_.add_without_lock(self_);
    if (!spin_until([this] { return self_.is_released(); }, shortest_stand_by)) {
        if (waiters_.any()) wait_outside(waiters_.rounds());
        if (!self_.is_released()) {
            const Engine::Guard guard;
            waiters_.admit_arrivals();
            poll_until_released();
        }
    }
    conclude();
}

void SharedWait::conclude() const {
    this_thread.was_served = self_.was_served_from_afar();
    self_.conclude();
}

void SharedWait::poll_until_released() {
    struct Leaving {
        ~Leaving() {
            if (!self.is_released()) waiters.remove(self);
            waiters.hand_over();
        }
        Waiters& waiters;
        Waiter& self;
    } const leaving{waiters_, self_};

    engine_.note_chore(Engine::has_threads);
    while (!self_.is_released()) {
        const bool found_work = engine_.progress() != 0;
        if (self_.is_released()) break;
        const Waiters::Released released = waiters_.take_released();
        keeps_another_waiting_ |= released.on_this_core;
        if (found_work && !released.any) { // serving others is no reason to stay awake: they can serve themselves
            wait_.idle_rounds = 0;
            wait_.idle_since = 0;
            is_tired_ = has_slept_ = false;
        }
        if (is_tired_ && !found_work)
            sleep();
        else if (released.needs_the_lock || engine_.lock_.application_waits() || (!found_work && is_time_to_rest()))
            stand_by();
    }
}

Action SharedWait::decide(Nanos now) {
    if (wait_.idle_since == 0) wait_.idle_since = now;
    if (!wait_.spins) return Action::sleep;
    const Action action = policy_.decide(now, now - wait_.idle_since);
    if (action != Action::spin || !keeps_another_waiting_) return action;
    return policy_.yield_is_costly(now) ? Action::sleep : Action::yield;
}

bool SharedWait::is_time_to_rest() {
    if (wait_.spins && ++wait_.idle_rounds % policy_.rounds_between_decisions() != 0) return false;
    const Nanos now = monotonic_now();
    engine_.report_if_long(wait_, now);
    return decide(now) != Action::spin;
}

void SharedWait::stand_by() {
    const unsigned rounds = waiters_.rounds();
    const unsigned depth = engine_.lock_.leave_all();
    wait_outside(rounds);
    engine_.lock_.reenter(depth);
}

// Until this thread is released, or nobody else polls, or it is time to sleep. `rounds` is the count last seen.
void SharedWait::wait_outside(unsigned rounds) {
    const EngineLock& lock = engine_.lock_;
    const auto is_called = [&] { return self_.is_released() || (waiters_.any_arriving() && lock.is_free()); };
    for (Nanos pause = shortest_stand_by;; pause = std::min(2 * pause, longest_stand_by)) {
        const Nanos now = monotonic_now();
        const Action action = decide(now);
        is_tired_ = action == Action::sleep;
        if (is_tired_ || (action == Action::spin && spin_until(is_called, pause))) return;
        if (action == Action::yield) policy_.yield(now);
        if (self_.is_released() || (std::exchange(rounds, waiters_.rounds()) == rounds && lock.is_free())) return;
    }
}

// A thread that has woken for nothing while others are busy only naps, or each of their calls would wake it again.
void SharedWait::sleep() {
    using enum Waiter::Sleep;
    EngineLock& lock = engine_.lock_;
    const Nanos until_report = std::max<Nanos>(engine_.report_if_long(wait_, monotonic_now()), 0);
    const bool defers = has_slept_ && lock.was_used_since_last_sleep();
    if (!waiters_.any_watching() && !defers) {
        if (engine_.running_->doorbells.arm()) return;
        policy_.woke(engine_.sleep_on_descriptors(until_report, &self_));
    } else {
        const Waiter::Sleep how = waiters_.any_watching() || waiters_.any_napping() ? deep : napping;
        waiters_.begin_sleep(self_, how);
        const unsigned depth = lock.leave_to_sleep(false);
        self_.sleep_on_futex(how == napping ? nap_time : until_report);
        lock.return_from_sleep(depth, false);
        waiters_.end_sleep(self_);
        const Nanos now = monotonic_now();
        engine_.run_housekeeping(now);
        policy_.woke(now);
    }
    has_slept_ = true;
}

} // namespace shunt
