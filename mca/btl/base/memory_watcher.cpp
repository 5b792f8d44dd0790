#include "mca/btl/base/memory_watcher.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include <cerrno>
#include <charconv>
#include <string>
#include <string_view>

#include "framework/util/assert.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::btl {
namespace {

using State = Userfault::State;

// New memory does not merge with a watched mapping, so watching adds to their number, which vm.max_map_count limits.
constexpr std::size_t most_mappings = 8192;
// A program that sends from new mappings all the time spends a few percent of its time on listing them, and no more.
constexpr std::size_t most_listed_between_tidyings = 100'000;

struct ListedMapping {
    Span span;
    bool is_private_anonymous = false;
};

//   7f5c8e200000-7f5c8e400000 rw-p 00000000 00:00 0      [heap]
//   begin        end          mode offset   device inode name
ListedMapping parse_mapping(std::string_view line) {
    ListedMapping mapping;
    const char* next = line.data();
    const char* const end = next + line.size();
    next = std::from_chars(next, end, mapping.span.begin, 16).ptr;
    if (next != end) next = std::from_chars(next + 1, end, mapping.span.end, 16).ptr;
    constexpr std::string_view without_a_file = "p 00000000 00:00 0 ";
    constexpr std::size_t permissions = std::string_view(" rwx").size();
    const std::string_view rest(next, end - next);
    mapping.is_private_anonymous = rest.size() > permissions && rest.substr(permissions).starts_with(without_a_file);
    return mapping;
}

std::vector<ListedMapping> list_mappings(const Descriptor& maps) {
    std::string text;
    char block[4096];
    for (ssize_t count = 0; (count = pread(maps.get(), block, sizeof block, static_cast<off_t>(text.size()))) > 0;)
        text.append(block, count);
    std::vector<ListedMapping> mappings;
    for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1)
        mappings.push_back(parse_mapping(std::string_view(text).substr(start, end - start)));
    return mappings;
}

Descriptor open_maps() {
    Descriptor maps(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
    if (!maps) throw Error(Status::failed, "cannot open /proc/self/maps: " + error_text(errno));
    return maps;
}

} // namespace

MemoryWatcher::Watch::Watch(std::shared_ptr<MemoryWatcher> watcher, Span span, std::vector<Span> mappings)
    : watcher_(std::move(watcher)), span_(span), mappings_(std::move(mappings)) {
    watcher_->watches_.push_back(*this);
}

MemoryWatcher::Watch::~Watch() {
    const std::lock_guard lock(watcher_->mutex_);
    watcher_->watches_.remove(*this);
    watcher_->may_watch_unused_ = true;
}

// Asking the kernel first covers what events cannot: an unmapping by another thread whose event is yet to come, and
// shmat with SHM_REMAP, which replaces a mapping without any.
bool MemoryWatcher::Watch::is_intact(Span part) {
    SHUNT_ASSERT(span_.contains(part));
    const std::lock_guard lock(watcher_->mutex_);
    if (watcher_->userfault_.is_inherited()) return false;
    for (const Span mapping : mappings_) {
        if (!mapping.overlaps(part)) continue;
        const State state = watcher_->userfault_.state_of(mapping.common_part(part));
        if (state == State::unwatched) watcher_->mark_stale(*this);
        if (state != State::watched) return false;
    }
    watcher_->apply_changes();
    return !is_stale_;
}

std::shared_ptr<MemoryWatcher> MemoryWatcher::shared() {
    static std::mutex mutex;
    static std::weak_ptr<MemoryWatcher> current;
    const std::lock_guard lock(mutex);
    std::shared_ptr<MemoryWatcher> watcher = current.lock();
    if (!watcher || watcher->userfault_.is_inherited()) current = watcher = std::make_shared<MemoryWatcher>();
    return watcher;
}

MemoryWatcher::MemoryWatcher() : maps_(open_maps()) {}

// Another thread may be moving a watched mapping, so go on until a whole pass finds nothing and nothing has happened.
MemoryWatcher::~MemoryWatcher() {
    SHUNT_ASSERT(watches_.empty());
    if (userfault_.is_inherited()) return;
    while (unwatch_unused() || userfault_.is_changing() || apply_changes()) sched_yield();
}

std::unique_ptr<MemoryWatcher::Watch> MemoryWatcher::watch(Span pages) {
    const std::lock_guard lock(mutex_);
    if (userfault_.is_inherited() || userfault_.is_changing()) return nullptr;
    apply_changes();
    may_watch_unused_ = true;
    std::vector<Span> mappings;
    for (std::uintptr_t address = pages.begin; address < pages.end; address = mappings.back().end) {
        std::optional<Span> mapping = watched_mapping_at(address);
        if (!mapping || is_left_out_of_children(*mapping, address)) return nullptr;
        mappings.push_back(*mapping);
    }
    return std::unique_ptr<Watch>(new Watch(shared_from_this(), pages, std::move(mappings)));
}

std::uint64_t MemoryWatcher::catch_up() {
    const std::lock_guard lock(mutex_);
    if (!userfault_.is_inherited()) apply_changes();
    return stale_count_;
}

// While a mapping is watched, each unmapping in it waits for our thread, and no other userfaultfd can have it.
bool MemoryWatcher::tidy(Nanos now) {
    const std::lock_guard lock(mutex_);
    if (!may_watch_unused_ || userfault_.is_inherited()) return false;
    if (now < next_tidying_) return true;
    next_tidying_ = now + second;
    mappings_listed_ = 0;
    known_.clear();
    unwatch_unused();
    return may_watch_unused_ = false;
}

bool MemoryWatcher::apply_changes() {
    const std::vector<Span> changes = userfault_.take_changes();
    for (const Span span : changes) {
        forget(span);
        for (Watch& watch : watches_)
            if (watch.span_.overlaps(span)) mark_stale(watch);
    }
    return !changes.empty();
}

void MemoryWatcher::forget(Span span) {
    auto known = known_.upper_bound(span.begin);
    while (known != known_.end() && known->second.span.overlaps(span)) known = known_.erase(known);
}

void MemoryWatcher::mark_stale(Watch& watch) {
    if (!watch.is_stale_.exchange(true)) ++stale_count_;
}

std::optional<Span> MemoryWatcher::watched_mapping_at(std::uintptr_t address) {
    const auto known = known_.upper_bound(address);
    if (known == known_.end() || known->second.span.begin > address) return start_watching(address);
    const auto [span, is_watched] = known->second;
    if (!is_watched) return std::nullopt;
    return userfault_.state_of(span) == State::watched ? span : start_watching(address);
}

std::optional<Span> MemoryWatcher::start_watching(std::uintptr_t address) {
    if (mappings_listed_ > most_listed_between_tidyings) return std::nullopt;
    const std::vector<ListedMapping> mappings = list_mappings(maps_);
    mappings_listed_ += mappings.size();
    const auto found =
        std::ranges::find_if(mappings, [=](const ListedMapping& each) { return address < each.span.end; });
    if (found == mappings.end() || found->span.begin > address) return std::nullopt;
    const Span span = found->span;

    bool is_watched = false;
    if (found->is_private_anonymous && mappings.size() <= most_mappings) {
        const State state = userfault_.state_of(span);
        if (state == State::changing) return std::nullopt;
        // A watch on memory that is not watched dates from an earlier mapping there, and must not come back to life.
        for (Watch& watch : watches_)
            if (state == State::unwatched && watch.span_.overlaps(span)) mark_stale(watch);
        is_watched = userfault_.watch(span);
    }
    forget(span);
    known_[span.end] = {span, is_watched};
    return is_watched ? std::optional(span) : std::nullopt;
}

// Whether a mapping may have MADV_DONTFORK. If it has, taking that from one page parts the page from its neighbour.
bool MemoryWatcher::is_left_out_of_children(Span mapping, std::uintptr_t address) {
    const std::uintptr_t size = getpagesize();
    const std::uintptr_t beside =
        address + size < mapping.end ? address + size : std::max(address - size, mapping.begin);
    const Span page{address, address + size}, neighbour{beside, beside + size};
    madvise(page.data(), size, MADV_DOFORK);
    const State pair = userfault_.state_of({std::min(address, beside), std::max(page.end, neighbour.end)});
    if (pair == State::unwatched && userfault_.state_of(page) == State::watched &&
        userfault_.state_of(neighbour) == State::watched)
        madvise(page.data(), size, MADV_DONTFORK);
    return pair != State::watched;
}

// The kernel's list is the only full one, since a watched mapping stays watched as it moves or grows.
bool MemoryWatcher::unwatch_unused() {
    std::vector<Span> needed;
    for (const Watch& watch : watches_) needed.push_back(watch.span_);
    bool found = false;
    for (const auto& [span, is_private_anonymous] : list_mappings(maps_)) {
        if (!is_private_anonymous || userfault_.state_of(span) == State::unwatched) continue;
        if (std::ranges::none_of(needed, [span = span](Span each) { return each.overlaps(span); }))
            found |= userfault_.unwatch(span);
    }
    return found;
}

} // namespace shunt::btl
