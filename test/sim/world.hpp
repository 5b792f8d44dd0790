// The simulator's clock, dice and ledger of memory. A run depends on nothing else, so a seed replays exactly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "framework/util/clock.hpp"
#include "runtime/progress/engine.hpp"

namespace shunt::sim {

// Thrown when a rank ends the job. It is no std::exception, which the PML would take for a failure of its own.
struct Aborted {
    std::string reason;
};

// It cannot throw, since it is also used inside BTLs, which no exception may leave.
inline void require(bool holds, const char* promise) {
    if (holds) return;
    std::fflush(stdout);
    std::fprintf(stderr, "FAIL: %s\n", promise);
    std::abort();
}

class Dice {
public:
    explicit Dice(std::uint64_t seed) : state_(seed) {}

    std::uint64_t below(std::uint64_t bound) {
        std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
        mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
        mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
        return ((mixed ^ (mixed >> 31)) >> 32) * bound >> 32;
    }
    bool one_in(std::uint64_t chances) { return below(chances) == 0; }
    Nanos milliseconds_below(std::uint64_t bound) { return static_cast<Nanos>(below(bound)) * millisecond; }

private:
    std::uint64_t state_;
};

// How often each hard case came up, to show that the seeds reach them.
struct Tally {
    std::uint64_t messages = 0;
    std::uint64_t lanes_failed = 0;
    std::uint64_t fragments_lost = 0;
    std::uint64_t fragments_after_close = 0; // delivered when the sender had given the connection up
    std::uint64_t half_placed = 0;
    std::uint64_t late_writes = 0;
    std::uint64_t closes_forced = 0;
    std::uint64_t reads_cut_short = 0;
    std::uint64_t late_completions = 0;
    std::uint64_t one_time_endpoints = 0;
    std::uint64_t crossings = 0;
    std::uint64_t idle_requests = 0;
    std::uint64_t outages = 0;
    std::uint64_t peers_given_up = 0;
    std::uint64_t wildcards_failed = 0;
    std::uint64_t held_up = 0; // fragments and reads, by a slow or a lossy rail
    std::uint64_t corrupted = 0;
    std::uint64_t sends_cancelled = 0;
    std::uint64_t uses_of_copies = 0; // of a message whose send was too late to cancel
    std::uint64_t large_jobs = 0;
};

struct World {
    World(std::uint64_t seed, Tally& totals, bool verbose) : dice(seed), tally(totals), talks(verbose) {
        current = this;
    }
    World(const World&) = delete;
    ~World() { current = nullptr; }

    // The settings that the BML and the PML take are plain functions.
    static inline World* current = nullptr;
    static Nanos clock() { return current->now; }

    void say(int rank, const std::string& text) const;

    // A user's buffer is tracked from the start of its request, and must be left alone once that completes.
    void track(const std::byte* begin, std::size_t length) { buffers[begin] = {length, true}; }
    void retire(const std::byte* begin) { buffers[begin].in_use = false; }
    void check_access(const void* address, std::size_t length) const {
        const auto* begin = static_cast<const std::byte*>(address);
        auto after = buffers.upper_bound(begin);
        if (after == buffers.begin() || begin > std::prev(after)->first + std::prev(after)->second.length) {
            ++tally.uses_of_copies;
            return require(may_have_copies, "a transport was given memory that is no user's buffer");
        }
        const auto& [start, buffer] = *--after;
        require(begin + length <= start + buffer.length, "a transport was given more than the user's buffer");
        require(buffer.in_use, "a transport still had a buffer whose request was complete");
    }

    struct Tracked {
        std::size_t length;
        bool in_use;
    };

    Engine::Guard engine_lock; // for all ranks
    Dice dice;
    Tally& tally;
    bool talks;
    Nanos now = second;
    int acting_rank = 0;
    bool may_have_copies = false; // a send has been cancelled
    std::map<const std::byte*, Tracked> buffers;
};

} // namespace shunt::sim
