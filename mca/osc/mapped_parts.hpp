// The parts of a window that this process reaches by loads and stores, and the locks that go with them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "framework/util/cache_line.hpp"
#include "runtime/progress/doorbell.hpp"

namespace shunt::osc {

// Makes accumulations atomic. It is held only while memory is being changed, never across a wait. Its holder may still
// be stopped or killed, so there is no way to wait for it without end.
class Guard {
public:
    bool try_lock() { return held_.exchange(1, std::memory_order_acquire) == 0; }
    // Tries for as long as a running holder could need.
    bool lock_soon() { return try_lock() || keep_trying(); }
    void unlock() { held_.store(0, std::memory_order_release); }

private:
    bool keep_trying();
    std::atomic<std::uint32_t> held_{0};
};

// A readers-writer lock that serves in order of arrival, so that neither kind starves.
class TicketLock {
public:
    // How many of each kind came before.
    struct alignas(8) Ticket {
        std::uint32_t readers, writers;
    };

    Ticket take_ticket(bool exclusive) {
        Ticket ticket = issued_.load(std::memory_order_relaxed);
        while (!issued_.compare_exchange_weak(ticket, {ticket.readers + !exclusive, ticket.writers + exclusive})) {
        }
        return ticket;
    }
    bool admits(Ticket ticket, bool exclusive) const {
        return writers_left_ == ticket.writers && (!exclusive || readers_left_ == ticket.readers);
    }
    void leave(bool exclusive) { ++(exclusive ? writers_left_ : readers_left_); }

    std::atomic<std::uint32_t> waiters{0};

private:
    static_assert(std::atomic<Ticket>::is_always_lock_free, "other processes use it too");
    std::atomic<Ticket> issued_{};
    std::atomic<std::uint32_t> readers_left_{0}, writers_left_{0};
};

// The size of one rank's part, and the unit of displacements into it.
struct Shape {
    std::uint64_t bytes = 0;
    std::int64_t unit = 1;
};

// What the ranks of a host share about one of them. Zeroed memory is valid. Each group has a cache line to itself.
struct MappedPart {
    Shape shape;
    std::uintptr_t offset = 0; // of its memory

    alignas(cache_line_bytes) Guard guard;

    alignas(cache_line_bytes) TicketLock epochs;

    // Which lock this rank is waiting for, so that it is woken only when its turn has come.
    alignas(cache_line_bytes) std::atomic<std::uint32_t> awaited_lock{0};
    std::atomic<TicketLock::Ticket> awaited_ticket{};

    Doorbell doorbell;
};

// Finds the mapped parts by rank. It owns nothing.
class MappedParts {
public:
    MappedParts() = default;
    // The ranks ascend, and the offsets count from `origin`.
    MappedParts(std::span<const int> ranks, MappedPart* parts, const std::byte* origin)
        : parts_(parts),
          origin_(reinterpret_cast<std::uintptr_t>(origin)),
          ranks_(ranks),
          first_(ranks.front()),
          consecutive_(ranks.back() - first_ + 1 == std::ssize(ranks) ? ranks.size() : 0) {}

    std::span<const int> ranks() const { return ranks_; }
    std::span<MappedPart> all() const { return {parts_, ranks_.size()}; }

    // Null unless it is mapped. Any number may be given.
    [[gnu::always_inline]] MappedPart* find(int rank) const {
        const unsigned index = static_cast<unsigned>(rank) - first_;
        if (index < consecutive_) [[likely]] {
            if (!parts_) __builtin_unreachable();
            return parts_ + index;
        }
        return consecutive_ == 0 ? search(rank) : nullptr;
    }

    std::byte* base_of(const MappedPart& part) const { return reinterpret_cast<std::byte*>(origin_ + part.offset); }

    // The address of some bytes at a displacement, or null unless they all lie in the part.
    [[gnu::always_inline]] std::byte* address_in(const MappedPart& part, std::int64_t displacement,
                                                 std::uint64_t bytes) const {
        std::int64_t offset = 0;
        if (__builtin_mul_overflow(displacement, part.shape.unit, &offset) ||
            static_cast<std::uint64_t>(offset) >= part.shape.bytes || bytes > part.shape.bytes - offset)
            return nullptr;
        return base_of(part) + offset;
    }

private:
    [[gnu::pure]] MappedPart* search(int rank) const;

    MappedPart* parts_ = nullptr;
    std::uintptr_t origin_ = 0;
    std::span<const int> ranks_;
    int first_ = 0;
    unsigned consecutive_ = 0; // how many ranks there are, if they are consecutive
};

} // namespace shunt::osc
