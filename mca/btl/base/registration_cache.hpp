// Keeps a BTL's registrations of the program's memory for the next transfer, for as long as their pages stay mapped.
//
// It knows nothing of devices. A registration is a shared pointer whose deleter deregisters, and the cache evicts one
// by dropping its reference, so a transfer that holds another is not disturbed. One cache serves all of a BTL's ports.
//
// A kept registration outlives `withdraw` and `close`. So it must never let a peer write, and `close` must stop the
// device's work for the endpoint by other means than deregistering.
#pragma once

#include <cerrno>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "framework/util/clock.hpp"
#include "mca/btl/base/memory_watcher.hpp"

namespace shunt::btl {

// One call at a time, from any thread.
class RegistrationCache {
public:
    struct Limits {
        std::size_t bytes = 0; // 0 turns the cache off
        std::size_t entries = 2048;
        Nanos idle_time = 10 * second;
    };

    // A registration serves only requests with the same key. The BTL gives both members their meaning.
    struct Key {
        const void* domain = nullptr;
        std::uint64_t access = 0;

        auto operator<=>(const Key&) const = default;
    };

    // What to register after a miss. It holds the requested bytes, and may be wider.
    struct Plan {
        Key key;
        Span span;
        std::unique_ptr<MemoryWatcher::Watch> watch; // null if the registration cannot be kept
        bool is_widened = false; // by pages that the transfer does not need, and that may be what is refused
    };

    // While sweep() returns true, the BTL sleeps no longer than this, or freed memory would stay pinned.
    static constexpr int sweep_milliseconds = 100;

    // This rank's share of an eighth of the host's memory, and no more than a quarter of what it may lock.
    static std::size_t default_bytes(int ranks_on_host);

    explicit RegistrationCache(Limits limits) : limits_(limits) {}

    // A registration that holds the range, kept or new. `make(Span)` returns a std::shared_ptr, which is null, with
    // errno set, on failure. So is the result.
    template <class Make, class Pointer = std::invoke_result_t<Make, Span>>
    Pointer acquire(Key key, const void* data, std::size_t length, Make make) {
        if (Pointer kept = find<typename Pointer::element_type>(key, data, length)) return kept;
        Plan planned = plan(key, data, length);
        Pointer made = make(planned.span);
        if (!made && errno == ENOMEM && evict_unused()) made = make(planned.span);
        if (!made) return planned.is_widened ? make(Span::of(data, length)) : nullptr;
        insert(std::move(planned), made);
        return made;
    }

    // The steps of acquire(), for a BTL that registers on another thread. Other calls may come between them.
    template <class Registration>
    std::shared_ptr<Registration> find(Key key, const void* data, std::size_t length) {
        return std::static_pointer_cast<Registration>(find(key, Span::of(data, length)));
    }
    Plan plan(Key key, const void* data, std::size_t length);
    // The registration must have been made after the plan, and of all its span.
    void insert(Plan plan, std::shared_ptr<void> registration);

    // Drops what no transfer holds, to make room under the limit on locked memory. False if there was nothing.
    bool evict_unused();
    // Drops all of one domain. Do not insert that domain's earlier plans afterwards.
    void clear(const void* domain);
    // Drops what is stale or idle. Cheap enough for every tick. True if it should be called again.
    bool sweep(Nanos now);

    // Why nothing is ever kept, or empty.
    std::string why_off();
    std::size_t bytes() const { return bytes_; }
    std::size_t entries() const { return entries_.size(); }

private:
    struct Entry {
        std::unique_ptr<MemoryWatcher::Watch> watch;
        std::shared_ptr<void> registration;
        std::uint64_t last_use = 0;        // by uses_
        std::optional<Nanos> idle_since{}; // the first sweep after that
    };
    // By key and first address. No entry lies within another of its key, so their ends are in order too.
    using Table = std::map<std::pair<Key, std::uintptr_t>, Entry>;

    std::shared_ptr<void> find(Key key, Span wanted);
    Table::iterator holder_of(Key key, Span span);
    bool start_watcher();
    std::optional<Span> registered_run(std::uint64_t access, Span pages) const;
    std::unique_ptr<MemoryWatcher::Watch> watch_wider(std::uint64_t access, Span pages);
    void drop_stale();
    void make_room(std::size_t bytes);
    Table::iterator drop(Table::iterator entry);
    template <class Predicate>
    bool drop_if(Predicate predicate);

    Limits limits_;
    std::shared_ptr<MemoryWatcher> watcher_; // from the first miss on
    std::string failure_;                    // to start it
    Table entries_;
    std::size_t bytes_ = 0;
    std::uint64_t uses_ = 0;
    std::uint64_t stale_seen_ = 0;
    Nanos next_idle_check_ = 0;
};

} // namespace shunt::btl
