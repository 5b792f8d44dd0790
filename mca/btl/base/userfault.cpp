#include "mca/btl/base/userfault.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "framework/util/mapping.hpp"
#include "framework/util/signals_blocked.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::btl {
namespace {

// The kernel's ABI, spelt out because Shunt may be built against older headers than the kernel that it runs on.
constexpr int user_mode_only = 1;                         // UFFD_USER_MODE_ONLY, which needs no privilege
constexpr std::uint64_t mode_write_protect = 1 << 1;      // UFFDIO_REGISTER_MODE_WP
constexpr std::uint64_t feature_protect_shared = 1 << 12; // UFFD_FEATURE_WP_HUGETLBFS_SHMEM
struct Continue {                                         // struct uffdio_continue
    uffdio_range range;
    std::uint64_t mode;
    std::int64_t mapped;
};
constexpr unsigned long ioctl_continue = _IOWR(UFFDIO, 0x07, Continue);

// The last is not used. It marks Linux 5.19, before which a write after mprotect could copy a pinned page, unreported.
constexpr std::uint64_t features =
    UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP | feature_protect_shared;

constexpr const char* kernel_too_old =
    "the kernel cannot report unmapped memory: that takes Linux 5.19 on x86_64, or 6.10 on aarch64";

[[noreturn]] void refuse(const char* action, int error) {
    throw Error(Status::failed, format("cannot %s: %s", action, error_text(error).c_str()));
}

// valgrind runs no other thread during munmap, which would therefore wait for ever.
bool is_under_valgrind() {
    const char* preloaded = std::getenv("LD_PRELOAD");
    return preloaded && std::strstr(preloaded, "vgpreload_core");
}

} // namespace

Userfault::Userfault() {
    if (is_under_valgrind()) throw Error(Status::failed, "memory cannot be watched under valgrind");
    events_.reset(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | user_mode_only)));
    if (!events_ && errno == EINVAL) throw Error(Status::failed, kernel_too_old);
    if (!events_) refuse("call userfaultfd, which a container may forbid", errno);
    uffdio_api api{.api = UFFD_API, .features = features};
    if (ioctl(events_.get(), UFFDIO_API, &api) != 0 || (api.features & features) != features)
        throw Error(Status::failed, kernel_too_old);
    check_kernel();
    start_thread();
}

Userfault::~Userfault() {
    if (is_inherited()) return;
    eventfd_write(stop_.get(), 1);
    pthread_join(thread_, nullptr);
}

// state_of() rests on the order of the kernel's checks, so try it out.
void Userfault::check_kernel() {
    const auto page = static_cast<std::size_t>(getpagesize());
    const Mapping memory = Mapping::anonymous(2 * page);
    if (!memory) refuse("map memory", errno);
    const Span first = Span::of(memory.base(), page), both = Span::of(memory.base(), 2 * page);
    if (state_of(first) != State::unwatched || !watch(first)) throw Error(Status::failed, kernel_too_old);
    const bool tells = state_of(first) == State::watched && state_of(both) == State::unwatched;
    if (unwatch(first) && tells) return;
    events_.reset(); // or unmapping would wait for a reader
    throw Error(Status::failed, "the kernel does not tell which memory a userfaultfd watches");
}

// A thread may allocate as it starts, so nothing is watched until it is in its loop.
void Userfault::start_thread() {
    stop_.reset(eventfd(0, EFD_CLOEXEC));
    if (!stop_) refuse("create an eventfd", errno);
    const SignalsBlocked blocked;
    const auto run = [](void* self) -> void* {
        static_cast<Userfault*>(self)->read_events();
        return nullptr;
    };
    if (const int error = pthread_create(&thread_, nullptr, run, this)) refuse("start a thread", error);
    passes_.wait(1);
}

bool Userfault::watch(Span span) {
    uffdio_register request{.range = {span.begin, span.length()}, .mode = mode_write_protect};
    return ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

// Some kernels would let this end the watch of another userfaultfd, which registering first rules out.
bool Userfault::unwatch(Span span) {
    uffdio_range range{span.begin, span.length()};
    return watch(span) && ioctl(events_.get(), UFFDIO_UNREGISTER, &range) == 0;
}

// UFFDIO_CONTINUE is for shared memory. On anonymous memory it does nothing, in constant time, and fails: with EAGAIN
// from before an unmapping until its event has been read, else with ENOENT unless the range is in one watched mapping.
Userfault::State Userfault::state_of(Span span) const {
    Continue request{.range = {span.begin, span.length()}};
    if (ioctl(events_.get(), ioctl_continue, &request) == 0) return State::unwatched;
    if (errno == EAGAIN) return State::changing;
    return errno == EINVAL ? State::watched : State::unwatched;
}

std::vector<Span> Userfault::take_changes() {
    if (const std::uint32_t pass = passes_; pass % 2 != 0) passes_.wait(pass);
    std::vector<Span> changes;
    const std::uint64_t first = taken_, last = recorded_;
    for (std::uint64_t index = first; index < last && changes.size() < ring_.size(); ++index) {
        const Slot& slot = ring_[index % ring_.size()];
        changes.push_back({slot.begin, slot.end});
    }
    const bool were_overwritten = recorded_ - first >= ring_.size();
    if (were_overwritten) changes = {{0, std::numeric_limits<std::uintptr_t>::max()}};
    taken_ = last;
    return changes;
}

void Userfault::read_events() {
    pthread_setname_np(pthread_self(), "shunt-unmaps");
    for (;;) {
        ++passes_;
        passes_.notify_all();
        pollfd ready[] = {{events_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}};
        poll(ready, std::size(ready), -1);
        if (ready[1].revents != 0) return;

        ++passes_;
        uffd_msg message{};
        if (read(events_.get(), &message, sizeof message) != sizeof message) continue;
        if (message.event == UFFD_EVENT_REMAP) {
            record(message.arg.remap.from, message.arg.remap.from + message.arg.remap.len);
            record(message.arg.remap.to, message.arg.remap.to + message.arg.remap.len);
        } else {
            record(message.arg.remove.start, message.arg.remove.end);
        }
    }
}

void Userfault::record(std::uintptr_t begin, std::uintptr_t end) {
    Slot& slot = ring_[recorded_ % ring_.size()];
    slot.begin = begin;
    slot.end = end;
    ++recorded_;
}

} // namespace shunt::btl
