// The progress engine: the loop that drives communication, for the application while it is inside MPI, and from a
// progress thread while it is not. All state below the MPI layer belongs to whoever holds the engine's lock.
#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/intrusive_list.hpp"
#include "runtime/progress/engine_lock.hpp"
#include "runtime/progress/task.hpp"

namespace shunt {

// What the engine drives: the point-to-point layer and all beneath it.
class Driver {
public:
    virtual ~Driver() = default;
    // Returns 0 if nothing happened.
    virtual int progress() = 0;
    // Sends what is being held back for a batch.
    virtual void flush() = 0;
    // Timers, and other work too slow for every round of progress.
    virtual void housekeeping(Nanos now) = 0;
    // Adds the descriptors that signal work, and returns the longest safe sleep, or `never`.
    virtual Nanos prepare_to_sleep(std::vector<pollfd>& descriptors) = 0;
    // Called after each sleep.
    virtual void woke() = 0;
};

// What a thread waits for. It refers to a callable that it does not own.
struct Condition {
    template <class Done>
    static Condition of(Done& done) {
        return {[](void* callable) -> bool { return (*static_cast<Done*>(callable))(); }, &done};
    }

    bool (*holds)(void* callable);
    void* callable;
};

class ProgressThread;
class Waiter;

class alignas(cache_line_bytes) Engine {
public:
    struct Settings {
        bool oversubscribed = false;
        int ranks_per_core = 1; // which may be 1 even so, under a quota
    };

    // Holds the lock. Every MPI call that touches shared state has one. It works before start() and after stop().
    class Guard;
    // Gives the lock up for a while, around a user's callback or a long system call.
    class Released;
    // Lasts while an operation is under way that should advance as the program computes. The progress thread then takes
    // over promptly. It is made and destroyed with the lock.
    class BackgroundWork;

    // Whether the calling thread holds the lock.
    bool held() const { return lock_.held(); }

    // For the guard of an MPI call, which has more to do than Guard when it cannot take the lock's shortcut.
    EngineLock& lock() { return lock_; }

    // Whether several application threads have called MPI.
    bool is_shared() const { return lock_.is_shared(); }
    // If so: whether another thread is likely to be polling, so that this one had better delegate() than take the lock.
    bool delegation_pays() const;
    // As wait_until(step), but from outside the lock, which it takes only if no other thread serves it.
    void delegate(Condition step);

    // All of these need the lock.
    void start(Driver& driver, const Settings& settings);
    void stop();

    // Sends what the driver is holding back for a batch.
    void flush_if_wanted() {
        if (flush_wanted()) flush();
    }

    // One round, without blocking. Returns 0 if nothing happened.
    int progress() {
        note_activity();
        flush_if_wanted();
        int events = driver_->progress();
        if (--rounds_until_housekeeping_ == 0) [[unlikely]] {
            run_housekeeping_now();
        }
        if (chores_.load(std::memory_order_relaxed) != 0) events += do_chores();
        return events;
    }

    // One round on behalf of MPI_Test and its like, which programs call in a loop: if that finds nothing while ranks
    // outnumber cores, it yields the core. False if there is no point in looking again yet.
    bool poll() {
        if (progress() != 0) return true;
        if (settings_.oversubscribed) yield_after_poll();
        return settings_.oversubscribed;
    }

    // Makes progress until `done()`, spinning, yielding or sleeping as suits the host. Other application threads get
    // the lock in between. Sends held for a batch go out even if there is nothing to wait for.
    //
    // Those threads may call `done` too, with the lock, until it has returned true or thrown. So it must not wait, make
    // progress, give the lock up or call user code.
    template <class Done>
    void wait_until(Done done) {
        flush_if_wanted();
        wait(done, true);
    }

    // The same, for a change in shared memory, after which the process that made it rings this one's doorbell.
    template <class Done>
    void wait_until(Done done, Doorbell& doorbell) {
        flush_if_wanted();
        if (done()) return;
        const Listening listening(doorbell);
        wait(done, true);
    }

    // The same, for a condition that another thread of this process brings about and then calls wake() for. That thread
    // may need our core, so this wait never spins.
    template <class Done>
    void wait_without_spinning(Done done) {
        wait(done, false);
    }

    // Runs the task once, in a later round. Does nothing if it is already scheduled.
    void schedule(Task& task);
    // The same from any thread, without the lock. The task must live until it has run.
    void post(Task& task);
    // Schedules the watch once, when it is ready.
    void watch(Watch& watch);
    // Withdraws a watch, even one that is scheduled already. Does nothing if it is neither.
    void unwatch(Watch& watch);

    // Calls `action` once, at that time or soon after, perhaps on the progress thread and never from inside the driver.
    // It may start requests, but must not wait. stop() forgets it.
    void call_at(Nanos when, std::function<void()> action);

    // Has `report` called once in any wait that lasts this long.
    void on_long_wait(Nanos limit, std::function<void()> report);

    // The driver is holding sends back: have flush() called within a millisecond, whatever the application does.
    void flush_soon() {
        flush_wanted_.store(true, std::memory_order_relaxed);
        if (!flush_timer_set_.load(std::memory_order_relaxed)) set_flush_timer();
    }

    // The driver did something that needs watching, though perhaps no round of progress follows.
    void note_activity() {
        if (progress_thread_parked_.load(std::memory_order_relaxed)) [[unlikely]] {
            unpark_progress_thread();
        }
    }

    // Ends a sleep in wait_until(), for a condition that changed outside progress. From any thread, without the lock.
    void wake();

private:
    friend class Doorbell;
    friend class ProgressThread;
    friend class SharedWait;

    struct Wait {
        unsigned idle_rounds = 0;
        Nanos idle_since = 0;
        Nanos began = 0;
        bool reported = false;
        bool spins = true;
    };

    class Listening {
    public:
        explicit Listening(Doorbell& doorbell);
        ~Listening();
        Listening(const Listening&) = delete;
        Listening& operator=(const Listening&) = delete;

    private:
        Doorbell::Listener listener_;
    };

    // What a round has to do besides driving the driver. One test covers them all.
    enum Chore : unsigned { has_tasks = 1, has_posted_tasks = 2, has_watches = 4, has_threads = 8 };
    using Tasks = IntrusiveList<Task, &Task::link>;

    template <class Done>
    [[gnu::always_inline]] void wait(Done& done, bool spins) {
        Wait state{.spins = spins};
        while (!done()) {
            if (lock_.is_shared()) [[unlikely]] {
                Done copy = done; // so that the original can stay in registers
                return wait_among_threads(Condition::of(copy), spins);
            }
            if (progress() != 0)
                state.idle_rounds = 0;
            else
                idle(state);
        }
    }

    // engine.cpp
    bool flush_wanted() const { return flush_wanted_.load(std::memory_order_relaxed); }
    void flush();
    bool has_chore(Chore chore) const { return (chores_.load(std::memory_order_relaxed) & chore) != 0; }
    void note_chore(Chore chore);
    int do_chores();
    int do_background_chores();
    void schedule_posted_tasks();
    void schedule_ready_watches();
    int run_tasks(Tasks& tasks);
    void run_housekeeping_now();
    void run_housekeeping(Nanos now);
    void run_timers(Nanos now);
    Nanos prepare_to_sleep(std::vector<pollfd>& descriptors);
    void woke();
    unsigned leave_for_a_while();
    void set_flush_timer();
    void unpark_progress_thread();

    // waiting.cpp
    void idle(Wait& wait);
    Nanos report_if_long(Wait& wait, Nanos now);
    Nanos sleep_on_descriptors(Nanos at_most, Waiter* among_threads);
    void yield_after_poll();

    // shared_wait.cpp
    void wait_among_threads(Condition condition, bool spins);

    // The first cache line, up to the lock's mutex, is only read once the lock is shared.
    struct Running;
    Running* running_ = nullptr; // left alone at exit, since a program may end without MPI_Finalize
    Settings settings_;
    EngineLock lock_;

    unsigned rounds_until_housekeeping_ = 1;
    Driver* driver_ = nullptr;
    std::atomic<unsigned> chores_ = 0;
    Tasks tasks_;            // for application threads
    Tasks background_tasks_; // for any thread
    std::uint64_t task_round_ = 0;

    // The progress thread reads these without the lock, to decide whether it is needed.
    std::atomic<bool> flush_wanted_ = false;
    std::atomic<bool> flush_timer_set_ = false;
    std::atomic<unsigned> flushes_ = 0;
    std::atomic<bool> background_watched_ = false; // it is looking often enough for background work
    std::atomic<unsigned> background_begun_ = 0, background_ended_ = 0;
    std::atomic<bool> housekeeping_ran_ = false;       // by the application, since the progress thread last looked
    std::atomic<bool> asleep_ = false;                 // the application sleeps on the driver's descriptors
    std::atomic<bool> progress_thread_parked_ = false; // the progress thread has stopped looking, and must be unparked

    struct LongWait;
    LongWait* long_wait_ = nullptr;
};

// One per process, at a fixed address, because every MPI call goes through it.
[[gnu::visibility("hidden")]] extern Engine engine;

class Engine::Guard {
public:
    Guard() { engine.lock_.enter(); }
    ~Guard() { engine.lock_.leave(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
};

class Engine::Released {
public:
    Released() : depth_(engine.leave_for_a_while()) {}
    ~Released() { engine.lock_.reenter(depth_); }
    Released(const Released&) = delete;
    Released& operator=(const Released&) = delete;

private:
    unsigned depth_;
};

class Engine::BackgroundWork {
public:
    BackgroundWork();
    ~BackgroundWork();
    BackgroundWork(const BackgroundWork&) = delete;
    BackgroundWork& operator=(const BackgroundWork&) = delete;
};

} // namespace shunt
