// The application threads that are waiting, once several of them use MPI.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>

#include "framework/util/cache_line.hpp"
#include "framework/util/intrusive_list.hpp"
#include "runtime/progress/engine.hpp"

namespace shunt {

// One wait of one thread.
class alignas(cache_line_bytes) Waiter {
public:
    enum class Sleep : std::uint8_t {
        none,
        watching, // on the transports' descriptors
        napping,  // for a moment, while other threads make progress
        deep,     // until it is woken, which needs another waiter that is in no deep sleep
    };

    Waiter(Condition condition, bool delegated);
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;

    // These need no lock. Once a waiter is released, no other thread touches it.
    bool is_released() const { return signal_.load(std::memory_order_acquire) == released; }
    void sleep_on_futex(Nanos at_most);
    // For one that is released: throws what its condition threw, if anything.
    void conclude() const;
    // Whether a thread on another core released it.
    bool was_served_from_afar() const { return served_from_afar_; }

private:
    friend class Waiters;
    enum Signal : std::uint32_t { none, woken, released };

    Condition condition_;
    ListLink<Waiter> link_;
    Waiter* next_arrival_ = nullptr;
    int cpu_;
    Sleep sleep_ = Sleep::none;
    bool delegated_;

    // Its thread spins on this cache line, so others write to it only to end that.
    alignas(cache_line_bytes) std::atomic<std::uint32_t> signal_ = none;
    bool served_from_afar_ = false;
    std::exception_ptr error_;
};

// Whichever thread makes progress also tests the conditions of all, and releases just those threads whose condition
// holds. So the others need neither the lock nor a core. Of those that sleep, one at most watches the transports'
// descriptors, and the rest each have a futex of their own. Everything needs the engine's lock, unless it says not.
class Waiters {
public:
    // Whom a round has released.
    struct Released {
        bool any = false;
        bool on_this_core = false;   // who cannot run while this one does
        bool needs_the_lock = false; // on another core
    };

    void add(Waiter& waiter);
    // The same without the lock. It counts once the arrivals are admitted, which release_satisfied() does too.
    void add_without_lock(Waiter& waiter);
    void admit_arrivals();
    // For one that was never released.
    void remove(Waiter& waiter);

    // After a round of progress. Returns how many it released.
    int release_satisfied();
    // By the latest call of release_satisfied().
    Released take_released() { return std::exchange(released_, {}); }
    // For a thread that will make no progress for a while: sees to it that not all the others are in a deep sleep.
    void hand_over();

    void begin_sleep(Waiter& waiter, Waiter::Sleep how);
    void end_sleep(Waiter& waiter);
    bool any_watching() const { return watcher_ != nullptr; }
    bool any_napping() const { return napper_ != nullptr; }

    // These work without the lock.
    bool any() const { return count_.load(std::memory_order_relaxed) != 0; }
    bool any_arriving() const { return arrivals_.load(std::memory_order_relaxed) != nullptr; }
    unsigned rounds() const { return rounds_.load(std::memory_order_relaxed); }

private:
    void wake(Waiter& waiter, Waiter::Signal signal);

    alignas(cache_line_bytes) IntrusiveList<Waiter, &Waiter::link_> unreleased_;
    std::atomic<unsigned> count_ = 0;
    std::atomic<unsigned> rounds_ = 0;
    unsigned deep_sleepers_ = 0;
    Released released_;
    Waiter* watcher_ = nullptr; // both stay set until that thread is back with the lock
    Waiter* napper_ = nullptr;

    alignas(cache_line_bytes) std::atomic<Waiter*> arrivals_ = nullptr; // the latest first
    std::atomic<const void*> latest_callable_ = nullptr;                // only to prefetch
};

} // namespace shunt
