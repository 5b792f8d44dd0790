// Tells whether a range of addresses still has the pages that it had, once those have been pinned.
//
// Only private anonymous memory can be watched: the heap, stacks, zeroed static data and anonymous mmap. The pages of a
// file or of shared memory can be taken away by truncation, even from another process, and no event reports that.
//
// A whole mapping is watched at a time. Watching a part would split it, and the program's mremap of it would fail.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/intrusive_list.hpp"
#include "mca/btl/base/userfault.hpp"

namespace shunt::btl {

// Safe in any thread.
class MemoryWatcher : public std::enable_shared_from_this<MemoryWatcher> {
public:
    // Covers a span from its making on. An event for a discard precedes the discard, so pin only pages that cannot be
    // in the middle of one: those of a transfer under way, and those under an older watch that is not stale.
    class Watch {
    public:
        ~Watch();
        Watch(const Watch&) = delete;
        Watch& operator=(const Watch&) = delete;

        Span span() const { return span_; }
        // Whether that part certainly has its first pages. It takes a system call, and may be false for a moment.
        bool is_intact(Span part);
        // Whether it is known that some page has gone, as of the watcher's last catch_up().
        bool is_stale() const { return is_stale_; }

    private:
        friend MemoryWatcher;
        Watch(std::shared_ptr<MemoryWatcher> watcher, Span span, std::vector<Span> mappings);

        std::shared_ptr<MemoryWatcher> watcher_;
        Span span_;
        std::vector<Span> mappings_;
        std::atomic<bool> is_stale_ = false;
        ListLink<Watch> link_;
    };

    // A mapping can have only one userfaultfd, so all users share one watcher while any needs it. Throws Error.
    static std::shared_ptr<MemoryWatcher> shared();

    MemoryWatcher();
    ~MemoryWatcher();

    // Of whole pages. Null if they cannot be watched, at least for now, or if forked children do not inherit them.
    std::unique_ptr<Watch> watch(Span pages);
    // Marks the watches that the events so far have made stale. Returns how many have ever been marked.
    std::uint64_t catch_up();
    // Lets go of mappings that nothing needs, at most once a second. True if it should be called again.
    bool tidy(Nanos now);

private:
    struct KnownMapping {
        Span span;
        bool is_watched = false;
    };

    bool apply_changes();
    void forget(Span span);
    void mark_stale(Watch& watch);
    std::optional<Span> watched_mapping_at(std::uintptr_t address);
    std::optional<Span> start_watching(std::uintptr_t address);
    bool is_left_out_of_children(Span mapping, std::uintptr_t address);
    bool unwatch_unused();

    std::mutex mutex_;
    Descriptor maps_; // opened early, since letting go must not fail for want of a descriptor
    Userfault userfault_;
    IntrusiveList<Watch, &Watch::link_> watches_;
    std::map<std::uintptr_t, KnownMapping> known_; // by their ends; they do not overlap
    std::uint64_t stale_count_ = 0;
    std::size_t mappings_listed_ = 0; // since the last tidying
    bool may_watch_unused_ = false;
    Nanos next_tidying_ = 0;
};

} // namespace shunt::btl
