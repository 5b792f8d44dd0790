#include "tools/shunt_btl_check/side.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>

namespace shunt::btl_check {
namespace {

constexpr Nanos tick_interval = 10 * millisecond;
constexpr std::uint32_t longest_payload_tried = 4 << 20;

} // namespace

Side::Side(const Conditions& conditions, int role, int control, std::mutex& turn, std::unique_ptr<Host>& host)
    : conditions_(conditions), role_(role), control_(control), turn_(turn), host_(host) {}

void Side::open() {
    if (!host_) {
        const int rank = conditions_.one_process ? 0 : role_;
        host_ = std::make_unique<Host>(*conditions_.component,
                                       HostIdentity{conditions_.job, rank, conditions_.same_host, conditions_.verbosity,
                                                    conditions_.adds_checksums});
    }
    const std::uint32_t ours = host().btl().module_count;
    const std::uint32_t theirs = exchange_value(ours);
    remotes_.clear();
    for (std::uint32_t i = 0; i < std::max(ours, theirs); ++i) {
        Remote remote;
        remote.address = exchange(i < ours ? host().address(i) : "");
        remote.max_payload = exchange_value(i < ours ? host().btl().modules[i]->max_payload : 0);
        remotes_.push_back(remote);
    }
}

void Side::finish() {
    sleeps = false;
    barrier();
    if (host_) host().expect_failures();
    barrier();
    if (host_) host().close_all();
    progress_for(2 * tick_interval); // time for a late upcall or write to show
    barrier();
    barrier(false);
    destroy();
    barrier();
}

shunt_btl_peer Side::peer_at(std::string_view address) const {
    return {conditions_.one_process ? 0 : 1 - role_, conditions_.one_process || conditions_.same_host, address.data(),
            address.size(), host().btl().flags};
}

const Side::Remote* Side::best_remote(std::uint32_t module) {
    const Remote* best = nullptr;
    std::uint32_t highest = 0;
    for (std::size_t i = 0; i < remotes_.size(); ++i) {
        const Remote& remote = remotes_[(module + i) % remotes_.size()]; // its own twin wins a tie
        const std::uint32_t reach = remote.address.empty() ? 0 : host().reach(module, peer_at(remote.address));
        if (reach <= highest) continue;
        highest = reach;
        best = &remote;
    }
    return best;
}

Lane& Side::start_connecting() {
    const Remote* remote = conditions_.module < host().btl().module_count ? best_remote(conditions_.module) : nullptr;
    if (!remote) broken(Rule::address, "the module reaches none of the peer's, though at first it did");
    return host().connect(conditions_.module, peer_at(remote->address));
}

void Side::await_connection(Lane& lane) {
    wait(Rule::connection, "`connected` or `failed`", [&] { return lane.connected || lane.failed; });
}

Lane& Side::accept() {
    Lane* lane = nullptr;
    wait(Rule::connection, "`accepted`", [&] { return (lane = host().take_accepted()) != nullptr; });
    return *lane;
}

Lane& Side::connect_pair() {
    if (!first()) return accept();
    Lane& lane = start_connecting();
    await_connection(lane);
    return lane;
}

void Side::start_stream(Lane& lane, Stream::Sizes sizes, bool uses_tokens) {
    const Remote* remote = best_remote(conditions_.module);
    const std::uint32_t ours = host().btl().modules[conditions_.module]->max_payload;
    lane.outgoing.sizes = sizes;
    lane.outgoing.seed = 2 * ++streams_ + role_;
    lane.outgoing.max_payload = std::min({ours, remote ? remote->max_payload : ours, longest_payload_tried});
    if (conditions_.adds_checksums) lane.outgoing.max_header = bml::hooks::ChecksumHook::max_header;
    lane.uses_tokens = uses_tokens;
}

bool Side::pump(Lane& lane, std::uint64_t total) {
    while (lane.sent < total) {
        if (!host().send_next(lane, lane.sent + 1 == total)) return false;
        idle_rounds_ = 0;
        found_no_work_ = false;
    }
    return true;
}

void Side::transfer(Lane& lane, std::uint64_t sent, std::uint64_t received) {
    // Room is awaited first, and for longest, so that what a receiver misses is not blamed on the sender.
    wait(Rule::delivery, "room to send", [&] { return pump(lane, sent); });
    wait(Rule::delivery, "a fragment that was sent", [&] { return lane.received >= received; });
    wait(Rule::buffers, "`completed`", [&] { return lane.pending.empty(); });
}

void Side::wait(Rule rule, const char* what, const std::function<bool()>& done) {
    found_no_work_ = false;
    Nanos deadline = monotonic_now() + conditions_.timeout;
    for (std::uint64_t upcalls = host().upcalls(); !done();) {
        step(deadline);
        const Nanos now = monotonic_now();
        if (std::exchange(upcalls, host().upcalls()) != host().upcalls()) deadline = now + conditions_.timeout;
        if (now < deadline) continue;
        if (sleeps) broken(Rule::wake_up, "wait_fd did not wake a host that was waiting for %s", what);
        broken(rule, "%s did not come in %g s", what, to_seconds(conditions_.timeout));
    }
}

void Side::progress_for(Nanos span) {
    const Nanos deadline = monotonic_now() + span;
    while (monotonic_now() < deadline) step(deadline);
}

void Side::sleep_for(Nanos span) {
    const Nanos deadline = monotonic_now() + span;
    while (monotonic_now() < deadline) poll_out_of_turn(-1, -1, deadline - monotonic_now());
}

// This has no limit of its own: the other side's waits have, and the supervisor ends both.
std::string Side::exchange(std::string_view mine, bool with_progress) {
    std::string packet = "." + std::string(mine);
    send(control_, packet.data(), packet.size(), MSG_NOSIGNAL);
    packet.resize(1024);
    found_no_work_ = false;
    for (;;) {
        const ssize_t length = recv(control_, packet.data(), packet.size(), MSG_DONTWAIT);
        if (length > 0) return packet.substr(1, length - 1);
        if (with_progress) {
            step(monotonic_now() + second, control_);
        } else {
            poll_out_of_turn(control_, -1, second);
        }
    }
}

void Side::step(Nanos deadline, int also) {
    if (!host_) return poll_out_of_turn(also, -1, std::min(deadline - monotonic_now(), tick_interval));
    // The caller has tried its sends since the last round, as a host does before it sleeps.
    if (sleeps && std::exchange(found_no_work_, false)) return sleep_on_btl(deadline, also);

    const std::uint64_t upcalls = host().upcalls();
    const bool worked = host().progress() != 0;
    // A tick may make room, of which no upcall tells. So the one that a sleep needs comes before the caller's last try.
    if (const Nanos now = monotonic_now(); sleeps || now >= next_tick_) {
        next_tick_ = now + tick_interval;
        timer_is_running_ = host().tick();
    }
    found_no_work_ = !worked && upcalls == host().upcalls();
    idle_rounds_ = upcalls == host().upcalls() ? idle_rounds_ + 1 : 0;
    // Only upcalls count as work here: a BTL that always claims some must not starve the other side.
    if (!sleeps && idle_rounds_ > 8) poll_out_of_turn(also, -1, std::min<Nanos>(idle_rounds_ * 4, 1000) * microsecond);
}

void Side::sleep_on_btl(Nanos deadline, int also) {
    Nanos span = deadline - monotonic_now();
    if (timer_is_running_) span = std::min(span, tick_interval);
    if (const int limit = host().prepare_to_sleep(); limit >= 0) span = std::min(span, limit * millisecond);
    poll_out_of_turn(host().btl().wait_fd, also, span);
}

void Side::poll_out_of_turn(int fd, int also, Nanos span) {
    pollfd descriptors[] = {{fd, POLLIN, 0}, {also, POLLIN, 0}};
    span = std::max<Nanos>(span, 0);
    const timespec limit{span / second, span % second};
    turn_.unlock();
    ppoll(descriptors, 2, &limit, nullptr);
    turn_.lock();
}

} // namespace shunt::btl_check
