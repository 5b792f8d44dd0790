// A userfaultfd that reports when pages leave the address space, whoever asked the kernel for that and by whatever
// call. Memory is registered in write-protect mode and never protected, so no page fault comes here.
//
//   any thread:  munmap ---- pages gone, address free ---- waits -------------- returns
//   our thread:                                            read --> ring
//   state_of():         |<------------------ changing ----------------------->|
//
// The kernel holds the unmapping thread until its event is read, perhaps with the allocator's or the engine's lock. So
// the reading thread takes no lock and allocates nothing.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <vector>

#include "framework/util/descriptor.hpp"
#include "mca/btl/base/span.hpp"

namespace shunt::btl {

// One call at a time. Spans are whole pages of private anonymous memory.
class Userfault {
public:
    enum class State {
        watched,   // within one mapping that some userfaultfd has registered
        unwatched, // anything else
        changing   // unknown, since watched memory is being unmapped somewhere, and its event may be yet to come
    };

    // Throws Error, with what this kernel or process lacks.
    Userfault();
    // Nothing may be watched any more: a forked child may keep the descriptor open, with nobody to read it.
    ~Userfault();
    Userfault(const Userfault&) = delete;
    Userfault& operator=(const Userfault&) = delete;

    // False if the kernel refuses, as when the memory has another userfaultfd. Watching twice does nothing.
    bool watch(Span span);
    bool unwatch(Span span);
    State state_of(Span span) const;
    bool is_changing() const { return state_of({}) == State::changing; }

    // What has been unmapped, moved or discarded since the last call. After a state other than `changing`, that
    // includes all that began before. An event for a discard comes before the pages go.
    std::vector<Span> take_changes();

    // In a forked child the descriptor still stands for the parent's memory, and must not be used.
    bool is_inherited() const { return getpid() != owner_; }

private:
    struct Slot {
        std::atomic<std::uintptr_t> begin, end;
    };

    void check_kernel();
    void start_thread();
    void read_events();
    void record(std::uintptr_t begin, std::uintptr_t end);

    const pid_t owner_ = getpid();
    Descriptor events_, stop_;
    pthread_t thread_{};
    std::atomic<std::uint32_t> passes_ = 1; // odd while the thread starts, or may hold an event that is not in the ring
    std::array<Slot, 256> ring_{};
    std::atomic<std::uint64_t> recorded_ = 0;
    std::uint64_t taken_ = 0;
};

} // namespace shunt::btl
