#include "mca/btl/base/registration_cache.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "framework/util/assert.hpp"
#include "framework/util/status.hpp"

namespace shunt::btl {
namespace {

// A registration is widened within one aligned cell, which bounds the time that it takes to make, and a little beyond,
// so that a range that starts in the cell also ends within the registration.
constexpr std::uintptr_t cell_size = 64 << 20;
constexpr std::uintptr_t overhang = 8 << 20;

Span pages_of(Span bytes) {
    static const std::uintptr_t mask = getpagesize() - 1;
    return {bytes.begin & ~mask, (bytes.end + mask) & ~mask};
}

} // namespace

std::size_t RegistrationCache::default_bytes(int ranks_on_host) {
    const std::size_t memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
    rlimit locked{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    return std::min<std::size_t>(memory / 8 / std::max(ranks_on_host, 1), locked.rlim_cur / 4);
}

std::shared_ptr<void> RegistrationCache::find(Key key, Span wanted) {
    const auto found = holder_of(key, wanted);
    if (found == entries_.end() || !found->second.watch->is_intact(pages_of(wanted))) return nullptr;
    Entry& entry = found->second;
    entry.last_use = ++uses_;
    entry.idle_since.reset();
    return entry.registration;
}

RegistrationCache::Table::iterator RegistrationCache::holder_of(Key key, Span span) {
    auto entry = entries_.upper_bound({key, span.begin});
    if (entry == entries_.begin()) return entries_.end();
    --entry;
    return entry->first.first == key && entry->second.watch->span().contains(span) ? entry : entries_.end();
}

RegistrationCache::Plan RegistrationCache::plan(Key key, const void* data, std::size_t length) {
    const Span wanted = Span::of(data, length), pages = pages_of(wanted);
    if (length == 0 || pages.length() > limits_.bytes || !start_watcher()) return {key, wanted, nullptr};
    drop_stale();
    std::unique_ptr<MemoryWatcher::Watch> watch = watch_wider(key.access, pages);
    if (!watch) watch = watcher_->watch(pages);
    const Span span = watch ? watch->span() : wanted;
    return {key, span, std::move(watch), !pages.contains(span)};
}

bool RegistrationCache::start_watcher() {
    try {
        if (!watcher_ && failure_.empty()) watcher_ = MemoryWatcher::shared();
    } catch (const Error& error) {
        failure_ = error.what();
    }
    return watcher_ != nullptr;
}

// The host cuts a message into ranges that differ from one send to the next, and deals them out to the ports. So a miss
// on pages that are all registered, in pieces or for other ports, is a buffer that is being used again. Then register
// the rest of it, and what lies behind only in proportion: a pipeline that passes each new piece on twice has much
// behind and little ahead.
std::unique_ptr<MemoryWatcher::Watch> RegistrationCache::watch_wider(std::uint64_t access, Span pages) {
    const std::optional<Span> run = registered_run(access, pages);
    if (!run) return nullptr;
    const std::uintptr_t cell = pages.begin / cell_size * cell_size;
    const std::uintptr_t end = std::max(pages.end, std::min(run->end, cell + cell_size + overhang));
    const std::uintptr_t ahead = end - pages.begin, behind = pages.begin - std::max(run->begin, cell);
    const Span wider{pages.begin - (behind <= 3 * ahead ? behind : ahead), end};
    if (wider.length() > limits_.bytes / 2) return nullptr;

    // The added pages are not the transfer's, so the old watches must have lasted until the new one began.
    std::unique_ptr<MemoryWatcher::Watch> watch = watcher_->watch(wider);
    return watcher_->catch_up() == stale_seen_ ? std::move(watch) : nullptr;
}

// The longest stretch around the pages that has no gap in its registrations, of whatever domain.
std::optional<Span> RegistrationCache::registered_run(std::uint64_t access, Span pages) const {
    std::vector<Span> spans;
    for (const auto& [place, entry] : entries_)
        if (place.first.access == access) spans.push_back(entry.watch->span());
    std::ranges::sort(spans, {}, &Span::begin);
    Span run;
    for (const Span span : spans) {
        if (span.begin > run.end && run.contains(pages)) break;
        run = span.begin > run.end ? span : Span{run.begin, std::max(run.end, span.end)};
    }
    return run.contains(pages) ? std::optional(run) : std::nullopt;
}

void RegistrationCache::insert(Plan plan, std::shared_ptr<void> registration) {
    SHUNT_ASSERT(registration);
    if (!plan.watch) return;
    drop_stale();
    if (plan.watch->is_stale() || holder_of(plan.key, plan.span) != entries_.end()) return;
    // After ibv_fork_init, registering leaves the pages out of children, which would then lack them long after the
    // transfer. There is no need: a kernel that can watch memory gives a child its own copy of pinned pages.
    madvise(plan.span.data(), plan.span.length(), MADV_DOFORK);

    auto within = entries_.lower_bound({plan.key, plan.span.begin});
    while (within != entries_.end() && within->first.first == plan.key &&
           plan.span.contains(within->second.watch->span()))
        within = drop(within);
    make_room(plan.span.length());
    entries_.emplace(std::pair(plan.key, plan.span.begin),
                     Entry{std::move(plan.watch), std::move(registration), ++uses_});
    bytes_ += plan.span.length();
}

void RegistrationCache::make_room(std::size_t bytes) {
    while (!entries_.empty() && (bytes_ + bytes > limits_.bytes || entries_.size() >= limits_.entries))
        drop(std::ranges::min_element(entries_, {}, [](const auto& each) { return each.second.last_use; }));
}

RegistrationCache::Table::iterator RegistrationCache::drop(Table::iterator entry) {
    bytes_ -= entry->second.watch->span().length();
    return entries_.erase(entry);
}

template <class Predicate>
bool RegistrationCache::drop_if(Predicate predicate) {
    const std::size_t before = entries_.size();
    for (auto entry = entries_.begin(); entry != entries_.end();)
        entry = predicate(entry->first.first, entry->second) ? drop(entry) : std::next(entry);
    return entries_.size() != before;
}

void RegistrationCache::drop_stale() {
    const std::uint64_t stale = watcher_->catch_up();
    if (std::exchange(stale_seen_, stale) != stale)
        drop_if([](Key, const Entry& entry) { return entry.watch->is_stale(); });
}

bool RegistrationCache::evict_unused() {
    return drop_if([](Key, const Entry& entry) { return entry.registration.use_count() == 1; });
}

void RegistrationCache::clear(const void* domain) {
    drop_if([=](Key key, const Entry&) { return key.domain == domain; });
}

bool RegistrationCache::sweep(Nanos now) {
    if (!watcher_) return false;
    if (!entries_.empty()) drop_stale();
    if (now >= next_idle_check_) {
        next_idle_check_ = now + limits_.idle_time / 10;
        drop_if([&](Key, Entry& entry) {
            if (!entry.idle_since) entry.idle_since = now;
            return now - *entry.idle_since >= limits_.idle_time;
        });
    }
    return watcher_->tidy(now) || !entries_.empty();
}

std::string RegistrationCache::why_off() {
    if (limits_.bytes == 0) return "its size is 0";
    start_watcher();
    return failure_;
}

} // namespace shunt::btl
