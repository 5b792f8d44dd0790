#pragma once

#include <atomic>

#include "framework/util/cache_line.hpp"
#include "runtime/progress/spin_mutex.hpp"

namespace shunt {

// Lets one thread at a time into the engine. It is recursive, and biased towards the thread that started MPI.
//
// That thread, the owner, pays only plain loads and stores. Any other thread takes a mutex, sets a claim, and pays for
// both sides' ordering with membarrier(2). The progress thread's claim lasts for one visit. A second application thread
// ends the bias for good, whatever the level of thread support, since some calls are thread-safe at every level. From
// then on the lock is shared: a mutex for everybody. Where membarrier is denied there is no owner.
class EngineLock {
public:
    // Makes this thread, which holds the lock, the owner. `wake` must end a sleep that it takes with the lock held.
    void adopt(void (*wake)());

    void enter() {
        if (!is_owner()) [[unlikely]] {
            return enter_with_mutex();
        }
        enter_as_owner();
    }

    void leave() {
        if (!is_owner()) [[unlikely]] {
            return leave_with_mutex();
        }
        leave_as_owner();
    }

    // The owner's way alone. If one returns false it has done nothing, and the caller goes on to enter() or leave().
    [[gnu::always_inline]] bool enter_by_shortcut() {
        if (!has_shortcut()) [[unlikely]] {
            return false;
        }
        enter_as_owner();
        return true;
    }

    [[gnu::always_inline]] bool leave_by_shortcut() {
        if (!has_shortcut()) [[unlikely]] {
            return false;
        }
        leave_as_owner();
        return true;
    }

    // From now on those two return false. So their callers can watch every use of the lock, with no test of their own.
    void close_shortcut();
    bool is_shortcut_closed() const { return shortcut_closed_.load(std::memory_order_relaxed); }

    // Gives the lock up however deeply it is held, and takes it back.
    unsigned leave_all();
    void reenter(unsigned depth);

    // The same, around a sleep of one of several threads. Whatever another thread does inside may change what the
    // descriptors should be watched for, so the next one to leave wakes a sleeper that `watches` them.
    unsigned leave_to_sleep(bool watches);
    void return_from_sleep(unsigned depth, bool watched);
    // Whether a thread has left the lock, and not to sleep, since one last did so to sleep.
    bool was_used_since_last_sleep() const { return was_used_; }

    // By the calling thread.
    bool held() const;
    // Whether several application threads have used it. If so, nobody may sleep with it held.
    bool is_shared() const { return shared_.load(std::memory_order_relaxed); }

    bool try_enter_as_progress_thread();
    void leave_as_progress_thread();
    // For a thread that holds the lock for long: whether an application thread wants it.
    bool application_waits() const { return waiting_.load(std::memory_order_relaxed) != 0; }
    bool is_free() const { return !mutex_.is_locked() && !application_waits(); }

private:
    static void* this_thread() {
#ifdef __powerpc64__
        void* pointer = nullptr; // GCC lacks the builtin here. The ABI keeps the thread pointer in r13.
        asm("mr %0, 13" : "=r"(pointer));
        return pointer;
#else
        return __builtin_thread_pointer();
#endif
    }

    bool is_owner() const {
        return owner_.load(std::memory_order_relaxed) == this_thread();
    }
    bool has_shortcut() const {
        return shortcut_.load(std::memory_order_relaxed) == this_thread();
    }

    void enter_as_owner() {
        depth_.store(depth_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (claimed_.load(std::memory_order_acquire)) [[unlikely]] {
            answer_claim();
        }
    }
    void leave_as_owner() {
        depth_.store(depth_.load(std::memory_order_relaxed) - 1, std::memory_order_release);
    }

    void disown();
    void answer_claim();
    void enter_with_mutex();
    void leave_with_mutex();
    void lock_mutex();
    void share_if_newcomer();
    bool claim();
    void end_bias();

    std::atomic<void*> owner_ = nullptr;
    std::atomic<void*> shortcut_ = nullptr; // the owner too, unless the shortcut is closed
    std::atomic<bool> shortcut_closed_ = false;
    std::atomic<bool> claimed_ = false;
    std::atomic<bool> shared_ = false;
    std::atomic<unsigned> depth_ = 0; // the owner's
    std::atomic<void*> starter_ = nullptr;
    void (*wake_)() = nullptr;
    [[maybe_unused]] char apart_[cache_line_bytes - 56]{}; // in the engine, what follows starts a cache line

    SpinMutex mutex_; // whoever is inside holds it, unless that is the owner
    bool was_used_ = false;
    bool has_watcher_ = false;
    std::atomic<unsigned> waiting_ = 0;
};

} // namespace shunt
