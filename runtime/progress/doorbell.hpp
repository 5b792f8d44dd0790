#pragma once

#include <atomic>
#include <cstdint>

#include "framework/util/cache_line.hpp"
#include "framework/util/intrusive_list.hpp"

namespace shunt {

// Lets a process sleep while it waits for a change in shared memory. It lives in that memory, where zeroes are a valid
// one, and belongs to the one process that waits on it. Any process may ring it, with the engine's lock.
class alignas(cache_line_bytes) Doorbell {
public:
    // Call this after the store that the owner waits for. No fence is needed in between.
    void ring() {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (armed_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
            wake_owner();
        }
    }

    // Stands for one wait on a doorbell.
    struct Listener {
        Doorbell* doorbell;
        ListLink<Listener> link;
    };

private:
    friend class DoorbellSocket;

    void wake_owner();

    std::atomic<std::uint32_t> armed_{0}; // set by the owner before it sleeps, and cleared by whoever wakes it
    std::atomic<std::uint64_t> socket_name_{0}, socket_key_{0};
};

} // namespace shunt
