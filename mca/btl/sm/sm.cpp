// Making connections, choosing which to poll, and noticing deaths.
#include "mca/btl/sm/sm.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "framework/util/text.hpp"
#include "runtime/job/starter.hpp"

namespace shunt::btl::sm {
namespace {

using Kind = ControlMessage::Kind;

// The control socket costs a system call, so after each note the polls between two looks at it double, up to a few
// tens of microseconds' worth. Where a wait yields its core, their number says little about time, and the clock
// decides.
constexpr unsigned most_polls_between_socket_polls = 8192;
constexpr unsigned most_polls_between_clocks = 32;
constexpr unsigned polls_after_an_offer = 32; // before the doubling begins: where one peer calls, others often follow
constexpr Nanos time_between_socket_polls = 20 * microsecond;

// A rank that shares its core comes back to cold caches, where one doorbell is cheaper to read than many rings.
constexpr std::size_t most_hot = 16;
constexpr std::size_t most_hot_when_oversubscribed = 2;
constexpr std::size_t most_watched = 24;
constexpr std::size_t most_checked_at_once = 32;

constexpr Nanos shortest_epoch = 5 * millisecond;
constexpr Nanos check_interval = second;
constexpr Nanos sign_of_life_lasts = 200 * millisecond;

Descriptor any_descriptor() {
    return Descriptor(::open("/", O_PATH | O_CLOEXEC));
}

// The hot endpoints' rings come to about 2 MiB.
std::uint32_t choose_ring_size(const shunt_btl_host& host) {
    if (const std::uint32_t chosen = small_parameter(host, "btl_sm_ring_size")) {
        return std::bit_ceil(std::max(chosen, smallest_ring));
    }
    const auto ranks = static_cast<std::uint32_t>(std::max(host.local_size, 1));
    return std::clamp(std::bit_floor((2U << 20) / ranks), 128U << 10, 512U << 10);
}

// Enough for the job's ranks on this host, and more with each further segment. Unused rings take no memory, but count
// against two limits: the size of a file, and the addresses of every peer, whose limit is presumably ours.
Geometry choose_geometry(const shunt_btl_host& host, std::uint32_t ring_size, std::size_t endpoints) {
    const std::size_t peers = std::max({static_cast<std::size_t>(host.local_size), endpoints, std::size_t{2}});
    rlimit file_size{RLIM_INFINITY, RLIM_INFINITY}, addresses = file_size;
    getrlimit(RLIMIT_FSIZE, &file_size);
    getrlimit(RLIMIT_AS, &addresses);
    const rlim_t largest = std::min({file_size.rlim_cur, addresses.rlim_cur / 16 / peers, rlim_t{256} << 20});
    Geometry geometry{static_cast<std::uint32_t>(std::min<std::size_t>(2 * peers, most_ports)), ring_size};
    while (geometry.ports > 1 && geometry.size() > largest) geometry.ports /= 2;
    return geometry;
}

// Valgrind does not see what another process writes into this one, and would call it uninitialised.
bool is_under_memcheck() {
    const char* const preloaded = std::getenv("LD_PRELOAD");
    return preloaded != nullptr && std::strstr(preloaded, "/vgpreload_memcheck") != nullptr;
}

// Each connection finds out for itself. This is what the host's settings foretell.
std::string single_copy_outlook() {
    char from = 0, to = 0;
    const iovec here{&to, 1}, there{&from, 1};
    if (process_vm_readv(getpid(), &here, 1, &there, 1, 0) != 1) return "no, process_vm_readv: " + error_text(errno);
    int scope = 0;
    std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
    return scope < 2 ? "yes" : format("not without privilege, as kernel.yama.ptrace_scope is %d", scope);
}

} // namespace

Sm::Sm(const shunt_btl_host& owner)
    : host(owner),
      single_copy(small_parameter(host, "btl_sm_single_copy") != 0),
      oversubscribed(host.oversubscribed != 0),
      shares_copies(!oversubscribed && !is_under_memcheck()),
      spare_descriptor_(any_descriptor()),
      address_{control_.address(), reinterpret_cast<std::uintptr_t>(&address_.socket.name), getpid(), {}},
      ring_size_(choose_ring_size(host)),
      module_{"sm", small_parameter(host, "btl_sm_exclusivity"), 0,
              std::min(small_parameter(host, "btl_sm_max_send_size"), ring_size_ / 4),
              small_parameter(host, "btl_sm_eager_limit")} {
    if (!add_segment()) {
        throw Error(Status::no_resources, errno == EFBIG
                                              ? "ulimit -f is too low for its shared memory"
                                              : "cannot make shared memory: " + explain_mapping_error(errno));
    }
    // Otherwise a death ends the job, and the launcher should be the first to say so, since it knows the cause.
    if (small_parameter(host, "mpi_ft_enable") != 0) {
        death_watch_.emplace(control_.descriptor());
        address_.pipe = death_watch_->own_pipe();
    }
    hot_.reserve(most_hot);
    // Under Yama only ancestors may read a process. This admits the launcher's other descendants, and nobody else.
    if (single_copy && host.local_size > 1) prctl(PR_SET_PTRACER, launcher_above_starter().value_or(getppid()));
    flags = SHUNT_BTL_CHECKS_DATA;
    if (small_parameter(host, "btl_sm_fallible") == 0) flags |= SHUNT_BTL_CANNOT_FAIL;
    modules = &module_pointer_;
    module_count = 1;
    wait_fd = death_watch_ ? death_watch_->descriptor() : control_.descriptor();
    if (!wants_descriptions(host)) return;
    describe(host, module_.device, "ring bytes", std::to_string(ring_size_));
    describe(host, module_.device, "single copy", single_copy ? single_copy_outlook() : "no, by btl_sm_single_copy");
}

std::size_t Sm::write_address(std::uint32_t, void* out) const {
    std::memcpy(out, &address_, sizeof(Address));
    return sizeof(Address);
}

std::uint32_t Sm::rate_reach(std::uint32_t, const shunt_btl_peer& peer) const {
    return peer.same_host != 0 && peer.address_length == sizeof(Address) ? 1 : 0;
}

Endpoint* Sm::dial(std::uint32_t, const shunt_btl_peer& peer, shunt_btl_lane* lane) {
    Address theirs{};
    if (peer.address_length == sizeof theirs) std::memcpy(&theirs, peer.address, sizeof theirs);
    Endpoint* endpoint = add_endpoint({theirs.socket.name, ++dials_, true}, theirs);
    if (endpoint) endpoint->start_offer(lane);
    return endpoint;
}

bool Sm::add_segment() {
    auto segment = std::make_unique<OwnSegment>(choose_geometry(host, ring_size_, endpoints_.size()));
    if (!*segment) return false;
    // The progress thread may be asleep on the others while the program connects.
    segment->doorbell().sleep.store(sleeps_, std::memory_order_relaxed);
    segments_.push_back(std::move(segment));
    return true;
}

Endpoint* Sm::add_endpoint(const ConnectionName& name, const Address& peer) {
    const auto index =
        static_cast<std::size_t>(std::ranges::find_if(segments_, &OwnSegment::has_free_port) - segments_.begin());
    if (index == segments_.size() && !add_segment()) return nullptr;
    Endpoint& endpoint = endpoints_.try_emplace(name, *this, *segments_[index], name, peer).first->second;
    ++open_endpoints_;
    watch(endpoint);
    return &endpoint;
}

void Sm::note_closing(Endpoint& endpoint) {
    --open_endpoints_;
    std::erase(hot_, &endpoint);
    if (std::exchange(endpoint.listed.blocked, false)) std::erase(blocked_, &endpoint);
    if (std::exchange(endpoint.listed.copying, false)) std::erase(copying_, &endpoint);
    unwatch(endpoint);
    remove_if_finished(endpoint);
}

void Sm::remove_if_finished(Endpoint& endpoint) {
    if (!endpoint.is_finished()) return;
    endpoint.release_port();
    endpoints_.erase(ConnectionName(endpoint.name));
}

void Sm::offer_heat(Endpoint& endpoint) {
    if (hot_.size() == (oversubscribed ? most_hot_when_oversubscribed : most_hot)) return;
    hot_.push_back(&endpoint);
    endpoint.heat();
}

void Sm::list_as_having_notes(Endpoint& endpoint) {
    list(endpoint, endpoint.listed.with_notes, with_notes_);
    poll_socket_next();
}

int Sm::poll() {
    int events = 0;
    for (Endpoint* endpoint : hot_) events += endpoint->poll();
    for (const auto& segment : segments_) {
        if (segment->doorbell().rung.load(std::memory_order_relaxed) != 0) events += answer_doorbell(*segment);
    }
    if (!copying_.empty()) events += copy();
    if (--polls_until_socket_ == 0) [[unlikely]] {
        events += poll_socket_if_due();
    }
    return events;
}

// A bit may be left from a port's last connection, which does no harm.
[[gnu::noinline]] int Sm::answer_doorbell(OwnSegment& segment) {
    int events = 0;
    for (std::uint64_t rung = segment.doorbell().rung.exchange(0); rung != 0; rung &= rung - 1) {
        Endpoint* endpoint = segment.endpoint_at(static_cast<std::uint32_t>(std::countr_zero(rung)));
        if (!endpoint) continue;
        events += endpoint->answer_doorbell();
        remove_if_finished(*endpoint);
    }
    return events;
}

[[gnu::noinline]] int Sm::copy() {
    int events = 0;
    std::erase_if(copying_, [&](Endpoint* endpoint) {
        if (endpoint->is_copying()) events += endpoint->copy();
        endpoint->listed.copying = endpoint->is_copying();
        return !endpoint->listed.copying;
    });
    return events;
}

[[gnu::noinline]] int Sm::poll_socket_if_due() {
    if (!oversubscribed || socket_poll_interval_ < most_polls_between_clocks) return poll_socket();
    if (const Nanos now = monotonic_now(); now >= next_socket_poll_) {
        next_socket_poll_ = now + time_between_socket_polls;
        return poll_socket();
    }
    polls_until_socket_ = socket_poll_interval_;
    return 0;
}

int Sm::poll_socket() {
    const unsigned most = oversubscribed || has_notes() ? most_polls_between_clocks : most_polls_between_socket_polls;
    if (prompt_socket_polls_ != 0)
        --prompt_socket_polls_;
    else
        socket_poll_interval_ = std::min(2 * socket_poll_interval_, most);
    polls_until_socket_ = socket_poll_interval_;
    // A peer's last notes come before its death.
    const std::vector<void*> dead = death_watch_ ? death_watch_->ended() : std::vector<void*>();
    int events = read_notes() + static_cast<int>(dead.size());
    for (void* endpoint : dead) handle_death(*static_cast<Endpoint*>(endpoint));
    if (has_notes()) events += send_notes();
    if (open_endpoints_ == 0) poll_socket_next(); // the host calls only when it has cause to
    return events;
}

int Sm::read_notes() {
    int events = 0;
    // The peer already counts on the connection, so its answer must not be lost for want of a descriptor.
    const bool makes_way = answers_awaited != 0;
    if (pollfd socket{control_.descriptor(), POLLIN, 0}; makes_way && ::poll(&socket, 1, 0) <= 0) return 0;
    if (makes_way) spare_descriptor_.reset();
    for (Descriptor file; const auto message = control_.receive<ControlMessage>(file); ++events) hear(*message, file);
    if (makes_way) spare_descriptor_ = any_descriptor();
    return events;
}

void Sm::hear(const ControlMessage& message, const Descriptor& file) {
    const auto found = endpoints_.find(ConnectionName::in(message));
    Endpoint* endpoint = found != endpoints_.end() ? &found->second : nullptr;
    if (!endpoint && message.kind == Kind::offer) endpoint = accept(message, file);
    if (!endpoint) return;
    if (message.kind == Kind::answer) endpoint->hear_answer(message, file);
    if (message.kind == Kind::refusal) endpoint->hear_refusal(message.error);
    endpoint->answer_doorbell();
    remove_if_finished(*endpoint);
}

Segment Sm::attach(const ControlMessage& message, const Descriptor& file) {
    errno = file ? EPROTO : EMFILE;
    return file && message.port < message.geometry.ports ? Segment::attach(message.geometry, file) : Segment();
}

std::string Sm::explain_mapping_error(int error) {
    return error_text(error) + (error == EMFILE ? "; raise ulimit -n" : error == ENOMEM ? "; raise ulimit -v" : "");
}

Endpoint* Sm::accept(const ControlMessage& offer, const Descriptor& file) {
    prompt_socket_polls_ = polls_after_an_offer;
    poll_socket_next();
    Segment theirs = attach(offer, file);
    Endpoint* endpoint = theirs ? add_endpoint(ConnectionName::in(offer), offer.from) : nullptr;
    if (endpoint) {
        endpoint->start_answer(std::move(theirs), offer.port);
    } else {
        const ControlMessage refusal{.kind = Kind::refusal, .dial = offer.dial, .error = errno};
        unsent_refusals_.emplace_back(offer.from, refusal);
    }
    return endpoint;
}

int Sm::send_control(const Address& to, ControlMessage message, int file) const {
    message.from = address_;
    // This rank may leave MPI before the socket has room for a wake-up.
    return message.kind == Kind::wake_up ? control_.send_urgently(to.socket, message)
                                         : control_.send(to.socket, message, file);
}

int Sm::send_notes() {
    std::erase_if(unsent_refusals_, [&](const auto& refusal) {
        return !ControlSocket::is_congestion(send_control(refusal.first, refusal.second));
    });
    int events = 0;
    for (Endpoint* endpoint : std::exchange(with_notes_, {})) {
        if (!endpoint->send_notes()) {
            with_notes_.push_back(endpoint);
            continue;
        }
        ++events;
        endpoint->listed.with_notes = false;
        remove_if_finished(*endpoint);
    }
    return events;
}

// A hot peer takes the place of one that is not.
void Sm::watch(Endpoint& endpoint) {
    if (!death_watch_ || endpoint.watch || endpoint.is_unwatchable) return;
    if (watched_.size() == most_watched) {
        if (!endpoint.is_hot()) return;
        unwatch(**std::ranges::min_element(
            watched_, {}, [](const Endpoint* other) { return std::pair(other->is_hot(), other->last_heard()); }));
    }
    endpoint.watch = death_watch_->watch(endpoint.peer.pid, endpoint.peer.pipe, &endpoint);
    endpoint.is_unwatchable = !endpoint.watch;
    if (endpoint.watch) watched_.push_back(&endpoint);
}

void Sm::unwatch(Endpoint& endpoint) {
    if (std::exchange(endpoint.watch, nullptr)) std::erase(watched_, &endpoint);
}

void Sm::handle_death(Endpoint& endpoint) {
    unwatch(endpoint);
    endpoint.hear_of_death();
    remove_if_finished(endpoint);
}

// While some may be waiting for a place, it takes as much to keep one as to win one.
void Sm::review_hot_endpoints() {
    const bool is_full = hot_.size() == (oversubscribed ? most_hot_when_oversubscribed : most_hot);
    std::erase_if(hot_, [=](Endpoint* endpoint) { return !endpoint->stays_hot(is_full ? fragments_that_heat : 1); });
    for (Endpoint* endpoint : hot_) {
        if (endpoint->is_open()) watch(*endpoint);
    }
}

// Finds the deaths of peers that are not watched. They take turns, lest the host's cost grow with the square of its
// ranks.
void Sm::check_peers() {
    std::vector<ConnectionName> dead;
    auto next = endpoints_.upper_bound(last_checked_);
    for (std::size_t checked = 0; checked < std::min(endpoints_.size(), most_checked_at_once); ++checked, ++next) {
        if (next == endpoints_.end()) next = endpoints_.begin();
        auto& [name, endpoint] = *next;
        last_checked_ = name;
        if (endpoint.is_open()) watch(endpoint);
        const bool seems_alive = endpoint.watch || epoch_ - endpoint.last_heard() < sign_of_life_lasts;
        if (!seems_alive && ControlSocket::is_gone(endpoint.peer.socket)) dead.push_back(name);
    }
    if (!dead.empty()) read_notes();
    for (const ConnectionName& name : dead) {
        if (const auto found = endpoints_.find(name); found != endpoints_.end()) handle_death(found->second);
    }
}

bool Sm::run_timers(Nanos now) {
    if (now >= epoch_ + shortest_epoch) {
        review_hot_endpoints();
        epoch_ = now;
    }
    if (now >= next_check_) {
        next_check_ = now + check_interval;
        check_peers();
        for (const auto& segment : segments_) segment->trim();
    }
    polls_until_socket_ = 1;
    next_socket_poll_ = 0;
    poll();
    while (segments_.size() > 1 && segments_.back()->is_unused()) segments_.pop_back();
    return has_notes();
}

// A peer reads our wishes without a fence, and so may miss a new one if it is writing just now. The first sleep after
// making one is therefore short, and by its end that peer's work is there to see.
int Sm::arm() {
    polls_until_socket_ = 1;
    next_socket_poll_ = 0;
    sleeps_ = std::max(sleeps_ + 1, 1U);
    bool has_work = false, has_new_wish = false;
    for (const auto& segment : segments_) {
        segment->doorbell().sleep.store(sleeps_);
        has_work |= segment->doorbell().rung.load() != 0;
    }
    for (Endpoint* endpoint : hot_) {
        has_new_wish |= endpoint->ask_for_doorbell();
        has_work |= endpoint->is_open() && endpoint->has_news();
    }
    for (Endpoint* endpoint : copying_) {
        if (!endpoint->is_open() || !endpoint->is_reading()) continue;
        has_new_wish |= endpoint->ask_for_room();
        has_work |= endpoint->has_copy_work();
    }
    std::erase_if(blocked_, [&](Endpoint* endpoint) {
        if (endpoint->is_open() && endpoint->is_blocked()) {
            has_new_wish |= endpoint->ask_for_room();
            if (!endpoint->has_become_unblocked()) return false;
            has_work = true;
        }
        endpoint->listed.blocked = false;
        return true;
    });
    if (has_work) return 0;
    return has_new_wish || has_notes() ? 1 : -1;
}

} // namespace shunt::btl::sm
