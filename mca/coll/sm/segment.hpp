// The memory that a team's ranks on one host share. Zeroes are its initial state.
//
//   | mailbox 0 | mailbox 1 | ... | waiters 0 | ... | waiters for all | (page) buffers 0 | (page) buffers 1 | ...
//
//   mailbox   | post 0 | ... | post 7 | finished | has_broken_down | doorbell |   each on cache lines of its own
//   waiters   a bit for each rank, which sets it while it waits for this one, or for everybody's post
//   buffers   | short 0 | ... | short 7 | long 0 | long 1 |                   for data that does not fit in a post
//
// A rank posts only in its own mailbox and buffers. It is the first to touch the buffers' pages, which puts them on its
// NUMA node. Pages that no collective has needed take no memory.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "framework/util/mapping.hpp"
#include "runtime/progress/doorbell.hpp"

namespace shunt::coll::sm {

constexpr std::size_t line_pair = 128; // processors fetch cache lines in pairs
constexpr std::uint64_t posts_per_mailbox = 8;
constexpr std::uint64_t short_buffer_bytes = 2048;

// What a rank says in one step.
struct alignas(line_pair) Post {
    // In place of a total: the collective has failed on this rank, and there is no data.
    static constexpr std::uint64_t failure = UINT64_MAX;

    std::atomic<std::uint64_t> step; // written last
    std::uint64_t total;             // the bytes of the whole block or array that the data is a piece of
    std::uint64_t offset;            // of the data, in the segment
    std::uint32_t call;              // the collective's number and kind
    std::uint32_t grain;             // in a reduction, pieces are multiples of this
    std::byte data[96];
};
static_assert(sizeof(Post) == line_pair);

struct Mailbox {
    Post posts[posts_per_mailbox];                          // for a step, modulo their number
    alignas(line_pair) std::atomic<std::uint64_t> finished; // it will read nothing more of the steps up to this one
    alignas(line_pair) std::atomic<bool> has_broken_down;   // it will take no more steps
    Doorbell doorbell;
};

class Segment {
public:
    using WaiterWord = std::atomic<std::uint64_t>;
    static constexpr int waiters_per_word = 64;

    // The size of a long buffer is a multiple of `piece_unit`.
    Segment(int ranks, std::uint64_t long_buffer_bytes)
        : waiters_start_(ranks * sizeof(Mailbox)),
          waiters_stride_(round_up((ranks + 7) / 8, line_pair)),
          buffers_start_(round_up(waiters_start_ + (ranks + 1) * waiters_stride_, getpagesize())),
          buffers_stride_(round_up(all_short_buffers + 2 * long_buffer_bytes, getpagesize())),
          long_buffer_bytes_(long_buffer_bytes),
          bytes_(buffers_start_ + ranks * buffers_stride_) {}

    std::uint64_t bytes() const { return bytes_; }
    void attach(Mapping memory) { memory_ = std::move(memory); }

    std::byte* base() const { return memory_.base(); }
    Mailbox& mailbox(int rank) const { return reinterpret_cast<Mailbox*>(base())[rank]; }
    // One past the last rank stands for all.
    WaiterWord* waiters(int rank) const {
        return reinterpret_cast<WaiterWord*>(base() + waiters_start_ + rank * waiters_stride_);
    }
    std::byte* short_buffer(int rank, std::uint64_t index) const { return buffers(rank) + index * short_buffer_bytes; }
    std::byte* long_buffer(int rank, int index) const {
        return buffers(rank) + all_short_buffers + index * long_buffer_bytes_;
    }

    static constexpr std::uint64_t piece_unit = 4096;
    static constexpr std::uint64_t round_up(std::uint64_t bytes, std::uint64_t unit) {
        return (bytes + unit - 1) / unit * unit;
    }

private:
    static constexpr std::uint64_t all_short_buffers = posts_per_mailbox * short_buffer_bytes;

    std::byte* buffers(int rank) const { return base() + buffers_start_ + rank * buffers_stride_; }

    Mapping memory_;
    std::uint64_t waiters_start_, waiters_stride_, buffers_start_, buffers_stride_, long_buffer_bytes_, bytes_;
};

} // namespace shunt::coll::sm
