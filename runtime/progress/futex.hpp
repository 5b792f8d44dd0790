// Sleeping on a word of this process's memory, and spinning on one.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "runtime/progress/sleep.hpp"

namespace shunt {

// Returns at once unless the word has this value. It may also return for no reason.
inline void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t value, Nanos at_most = never) {
    const timespec timeout = to_timespec(at_most);
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, at_most == never ? nullptr : &timeout, nullptr, 0);
}

inline void futex_wake_one(std::atomic<std::uint32_t>& word) {
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

// Spins until `done()`, or for about this long. Returns done().
template <class Done>
bool spin_until(Done done, Nanos at_most) {
    constexpr int spins_between_clocks = 16;
    for (Nanos deadline = never;;) {
        for (int spin = 0; spin < spins_between_clocks; ++spin) {
            if (done()) return true;
#if defined(__x86_64__)
            __builtin_ia32_pause();
#elif defined(__aarch64__)
            asm volatile("isb");
#elif defined(__powerpc64__)
            asm volatile("or 1, 1, 1; or 2, 2, 2"); // lowers the hardware thread's priority, and restores it
#endif
        }
        const Nanos now = monotonic_now();
        if (deadline == never) deadline = now + at_most;
        if (now >= deadline) return false;
    }
}

} // namespace shunt
