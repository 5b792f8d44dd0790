#include "mca/pml/ob1/ob1.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "framework/util/diagnostics.hpp"
#include "mca/pml/ob1/fast_paths.hpp"

namespace shunt::pml::ob1 {
namespace {

// Small enough to learn a slow rail's speed cheaply. It doubles from there.
constexpr std::uint64_t first_range_in_smallest = 4;

bool is_eager_frame(const bml::Lane& lane, const void* header, std::size_t header_length) {
    return load<Kind>(header) == Kind::eager && header_length == sizeof(Frame) && lane.cannot_fail;
}

void reset(Request& request) {
    request.complete = false;
    request.status = Status::ok;
    request.mode = SendMode::blocking;
    request.stage = Request::Stage::other;
    request.watches = 0;
    request.message_bytes = 0;
}

Settings suited_to_host(Settings settings, const Identity& identity) {
    // A peer may wait for many others' turns, and asking after it would take time from them all.
    constexpr Nanos shortest_late_peer_timeout = 250 * millisecond;
    if (!identity.oversubscribed) return settings;
    settings.exchange_limit = 0; // a stream needs both ranks running at once
    settings.late_peer_timeout =
        std::max(settings.stall_timeout * (identity.local_size / 2), shortest_late_peer_timeout);
    return settings;
}

// In this order, because a finished read adds to the stream, and the stream should not wait behind bulk data.
inline bool pump_data(Peer& peer) {
    const bool receiver_is_held_up = peer.receiver.pump();
    const bool stream_is_held_up = peer.out.pump();
    const bool sender_is_held_up = peer.sender.pump();
    return receiver_is_held_up || stream_is_held_up || sender_is_held_up;
}

} // namespace

Ob1::Ob1(const Job& job, bml::Bml& bml, const Settings& settings)
    : context_{bml, faults_, suited_to_host(settings, job.identity())},
      outages_(context_, peers_, job.processes()),
      self_(job.processes().self()) {
    bml.attach(*this);
    next_watch_ = settings.now() + second;
}

// The launcher ends the job when it sees this process go.
void Ob1::end_process(const std::exception& error) {
    report(dynamic_cast<const std::bad_alloc*>(&error)
               ? "out of memory while communicating. Ending the job"
               : std::string("cannot go on communicating: ") + error.what() + ". Ending the job");
    std::fflush(nullptr);
    std::_Exit(1);
}

bool Ob1::try_send(int peer, Envelope envelope, const void* data, std::uint64_t bytes, SendMode mode) {
    Peer* known = peers_.find(peer);
    return known && guarded([&] { return known->out.try_send(envelope, data, bytes, mode); });
}

void Ob1::start_send(Request& request, SendMode mode) {
    SHUNT_ASSERT(request.peer >= 0);
    guarded([&] {
        Peer* peer = peers_.find(request.peer);
        if (!peer) {
            context_.bml.want_lane(request.peer);
            peer = &peers_.find_or_add(request.peer);
            poll();
        } else if (context_.bytes_until_poll < 0) {
            poll();
        }
        reset(request);
        request.message_bytes = request.buffer.bytes;
        request.mode = mode;
        if (faults_.any() && fail_if_doomed(request, *peer)) return;
        peer->out.start(request, mode == SendMode::synchronous ? SendMode::nonblocking : mode);
    });
}

bool Ob1::fail_if_doomed(Request& send, const Peer& peer) {
    if (const Interruption why = faults_.interruption(send.envelope.context))
        context_.complete_interrupted(send, why);
    else if (peer.is_lost())
        context_.complete(send, peer.loss_status);
    return send.complete;
}

void Ob1::start_receive(Request& request) {
    SHUNT_ASSERT(engine.held());
    reset(request);
    if (!context_.unexpected.empty() || faults_.any()) return search_then_post(request);
    if (!context_.posted.try_add(request)) post_in_new_run(request);
}

[[gnu::noinline]] void Ob1::post_in_new_run(Request& request) {
    guarded([&] { context_.posted.start_run(request); });
}

[[gnu::noinline]] void Ob1::search_then_post(Request& request) {
    guarded([&] {
        if (!faults_.interruption(request.envelope.context) && receive_if_arrived(request)) return;
        if (faults_.any()) [[unlikely]] {
            if (const Interruption why = interruption_of(request)) return context_.complete_interrupted(request, why);
            if (is_lost(request.peer)) return context_.complete(request, peers_.find(request.peer)->loss_status);
        }
        context_.posted.add(request);
    });
}

inline bool Ob1::receive_if_arrived(Request& request) {
    Message* message = context_.unexpected.find(request.envelope);
    if (!message) return false;
    context_.unexpected.remove(*message);
    receive_message(request, *message);
    return true;
}

void Ob1::start_standing_receive(Request& request) {
    reset(request);
    guarded([&] {
        if (!receive_if_arrived(request)) context_.standing_receives.push_back(&request);
    });
}

void Ob1::start_receive_claimed(Request& request, Message* claimed) {
    reset(request);
    if (peers_.find(claimed->peer)) return guarded([&] { receive_message(request, *claimed); });
    request.peer = claimed->peer; // which has been forgotten
    context_.unexpected.free(*claimed);
    context_.complete(request, Status::unreachable);
}

// The sender may be waiting to hear of this match, and we may not be called again for a long time.
void Ob1::receive_message(Request& request, Message& message) {
    const bool announced = message.announced;
    peers_.find(message.peer)->in.deliver_held(message, request);
    if (context_.to_pump.empty()) return;
    engine.note_activity();
    if (announced) pump_peers();
}

void Ob1::cancel(Request& request) {
    if (request.complete || request.stage != Request::Stage::posted) return;
    guarded([&] { context_.posted.remove(request); });
    context_.complete(request, Status::cancelled);
}

void Ob1::cancel_send(Request& request) {
    if (request.complete) return;
    guarded([&] {
        Peer& peer = *peers_.find(request.peer);
        if (request.stage == Request::Stage::queued)
            peer.out.cancel(request);
        else
            peer.sender.cancel(request);
        engine.note_activity();
        engine.flush_soon();
        // Programs take a send to themselves that is not cancelled at once for one that never will be.
        while (request.peer == self_ && !request.complete && poll() != 0) continue;
    });
}

bool Ob1::probe(int peer, const Envelope& pattern, Probed& found, Message** claimed) {
    const auto fail = [&](const Interruption& why) {
        found = {pattern, why.peer, 0, why.status};
        if (claimed) *claimed = nullptr;
        return true;
    };
    return guarded([&] {
        if (const Interruption why = faults_.interruption(pattern.context)) return fail(why);
        if (Message* message = context_.unexpected.find(pattern)) {
            found = {message->envelope, message->peer, message->bytes, Status::ok};
            if (outages_.any_lost()) outages_.probe_found(pattern);
            if (!claimed) return true;
            message->claimed = true;
            context_.unexpected.remove(*(*claimed = message));
            return true;
        }
        if (const Interruption why = faults_.wildcard_interruption(pattern.context); why && peer == any_source)
            return fail(why);
        if (faults_.is_dead(peer)) return fail({Status::peer_died, peer});
        const Peer* lost = outages_.probe_missed(peer, pattern);
        return lost && fail({Status::unreachable, lost->index});
    });
}

void Ob1::set_listening(std::uint64_t context, bool listening) {
    outages_.set_listening(context, listening);
}

std::string Ob1::describe_loss(int peer) const {
    return outages_.is_lost(peer) ? peers_.find(peer)->loss : "a peer cannot be reached";
}

void Ob1::received(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                   bml::Lane& lane) {
    if (!is_eager_frame(lane, header, header_length) ||
        !LaneState::of(lane).peer.in.try_fast_path(context_, lane.peer, header, payload, length))
        received_other(header, header_length, payload, length, lane);
}

[[gnu::noinline]] void Ob1::received_other(const void* header, std::size_t header_length, const void* payload,
                                           std::size_t length, bml::Lane& lane) {
    // The caller is a BTL, which may be C.
    guarded([&] {
        if (!dispatch(LaneState::of(lane), header, header_length, payload, length)) context_.bml.reject_fragment(lane);
    });
}

// False if the fragment makes no sense.
inline bool Ob1::dispatch(LaneState& state, const void* header, std::size_t header_length, const void* payload,
                          std::size_t length) {
    Peer& peer = state.peer;
    const std::span bytes(static_cast<const std::byte*>(payload), length);
    const bool is_range = header_length == sizeof(RangeHeader);
    switch (load<Kind>(header)) {
    case Kind::slice:
        return !state.lane.cannot_fail && header_length == sizeof(SliceHeader) &&
               peer.in.slice(load<SliceHeader>(header), bytes);
    case Kind::eager:
        return is_eager_frame(state.lane, header, header_length) && peer.in.eager(header, payload, length);
    case Kind::more: return state.lane.cannot_fail && peer.in.feed(bytes);
    case Kind::pull: return is_range && peer.sender.pull(state, load<RangeHeader>(header));
    case Kind::data: return is_range && peer.receiver.data(state, load<RangeHeader>(header), payload, length);
    case Kind::exposed:
        return header_length == sizeof(ExposureHeader) && peer.receiver.exposed(state, load<ExposureHeader>(header));
    case Kind::release:
        if (is_range) peer.sender.release(state, load<RangeHeader>(header));
        return is_range;
    case Kind::ping:
    case Kind::pong: return header_length == sizeof(PingHeader) && peer.detector.heard(state, load<PingHeader>(header));
    default: return false;
    }
}

void* Ob1::place(bml::Lane& lane, const void* header, std::size_t header_length, std::size_t length) {
    if (header_length != sizeof(RangeHeader) || load<Kind>(header) != Kind::data) return nullptr;
    return LaneState::of(lane).peer.receiver.place(LaneState::of(lane), load<RangeHeader>(header), length);
}

void Ob1::completed(bml::Lane& lane, void* token) {
    LaneState& state = LaneState::of(lane);
    auto& done = *static_cast<Token*>(token);
    if (done.is_range)
        state.peer.receiver.read_completed(state, static_cast<Range&>(done));
    else
        state.peer.sender.send_completed(state, static_cast<ServedRange&>(done));
}

void Ob1::lane_up(bml::Lane& lane) {
    Peer& peer = peers_.find_or_add(lane.peer);
    const Settings& settings = context_.settings;
    const std::uint64_t first_range = std::min(first_range_in_smallest * settings.min_range, settings.max_range);
    lane.client_state = peer.lanes.emplace_back(std::make_unique<LaneState>(peer, lane, first_range)).get();
    lanes_changed(lane.peer);
}

void Ob1::lane_closed(bml::Lane& lane) {
    LaneState& state = LaneState::of(lane);
    Peer& peer = state.peer;
    peer.out.lane_closed(lane);
    const auto place = std::ranges::find(peer.lanes, &state, &std::unique_ptr<LaneState>::get);
    peer.closed_lanes.push_back(std::move(*place));
    peer.lanes.erase(place);
    lane.client_state = nullptr;
    lanes_changed(lane.peer);
}

void Ob1::lane_released(void* client_state) {
    auto& state = *static_cast<LaneState*>(client_state);
    Peer& peer = state.peer;
    peer.receiver.lane_released(state);
    peer.sender.lane_released(state);
    std::erase_if(peer.closed_lanes, [&](const auto& other) { return other.get() == &state; });
    lanes_changed(peer.index);
}

void Ob1::lanes_changed(int peer) {
    Peer& changed = peers_.find_or_add(peer);
    changed.lanes_changed = true;
    context_.schedule_pump(changed);
}

int Ob1::progress() {
    return guarded([&] {
        const int events = poll();
        return context_.to_call_back.empty() ? events : events + call_back();
    });
}

inline int Ob1::poll() {
    ++context_.epoch;
    context_.bytes_until_poll = PeerContext::bytes_between_polls;
    const int events = context_.bml.progress();
    return context_.to_pump.empty() ? events : events + pump_peers();
}

void Ob1::flush() {
    ++context_.epoch;
    guarded([&] { pump_peers(); });
}

// Returns how many fragments went out, counting a peer that was seen to as one more.
int Ob1::pump_peers() {
    context_.fragments_sent = 0;
    for (Peer& peer : context_.to_pump) {
        if (pump(peer)) continue;
        context_.to_pump.remove(peer);
        peer.pump_is_scheduled = false;
        ++context_.fragments_sent;
    }
    return context_.fragments_sent;
}

inline bool Ob1::pump(Peer& peer) {
    return peer.lanes_changed || peer.detector.has_work() ? pump_lanes_and_data(peer) : pump_data(peer);
}

// Pings go first, lest a full lane keep them out, and again last, since one on a mirror follows what is mirrored.
[[gnu::noinline]] bool Ob1::pump_lanes_and_data(Peer& peer) {
    if (std::exchange(peer.lanes_changed, false)) {
        peer.out.use_lane(context_.bml.best_lane(peer.index));
        peer.receiver.leave_sick_lanes();
        peer.detector.lanes_changed();
    }
    const bool pings_are_held_up = peer.detector.pump();
    const bool data_is_held_up = pump_data(peer);
    return (pings_are_held_up && peer.detector.pump()) || data_is_held_up || peer.lanes_changed;
}

int Ob1::call_back() {
    RequestList due = std::exchange(context_.to_call_back, {});
    while (Request* request = due.pop_front()) request->on_complete(*request);
    if (!context_.to_pump.empty()) flush();
    return 1;
}

void Ob1::begin_finishing() {
    context_.finishing = true;
    send_owed_acks();
    for (const auto& peer : peers_) context_.schedule_pump(*peer);
    flush();
}

// An announced message that nobody receives is no reason to wait: a peer that does want it pulls it before it finishes.
bool Ob1::is_drained(const HasLeft& has_left) const {
    for (const Peer* lost : outages_.lost_while_finishing())
        if (!has_left(lost->index)) throw Error(Status::unreachable, lost->loss);
    return std::ranges::all_of(peers_, [&](const auto& peer) {
        return (peer->out.is_drained() || has_left(peer->index)) && peer->receiver.pulls().empty();
    });
}

void Ob1::end_finishing() {
    context_.finishing = false;
    outages_.end_finishing();
}

std::vector<int> Ob1::peers_yet_to_pull() const {
    std::vector<int> found;
    for (const auto& peer : peers_)
        if (!peer->sender.is_idle()) found.push_back(peer->index);
    return found;
}

bool Ob1::is_pulling_from(int peer) const {
    const Peer* known = peers_.find(peer);
    return known && !known->receiver.pulls().empty();
}

bool Ob1::is_drained_to(int peer) const {
    const Peer* known = peers_.find(peer);
    return !known || known->is_lost() || (known->out.is_drained() && !known->has_requests());
}

void Ob1::forget(int peer) {
    guarded([&] {
        pump_peers(); // the acknowledgement that it waits for
        context_.bml.forget(peer);
        faults_.forget(peer);
        Peer& gone = peers_.find_or_add(peer);
        outages_.forget(gone);
        discard_unexpected([&](const Message& message) { return message.peer == peer; });
        gone.out.free_ring();
        gone.detector.forget();
        std::erase(context_.throttled, &gone);
        if (gone.pump_is_scheduled) context_.to_pump.remove(gone);
        peers_.erase(peer);
    });
}

bool Ob1::holds_nothing() const {
    return outstanding().empty() && is_drained() && context_.unexpected.bytes_held() == 0 &&
           context_.pulls.in_use() == 0 && context_.ranges.in_use() == 0 && context_.served_ranges.in_use() == 0;
}

std::vector<Outstanding> Ob1::outstanding() const {
    using Sort = Outstanding::Kind;
    std::vector<Outstanding> found;
    const auto add = [&](Sort sort, const Request& request) {
        found.push_back({sort, request.envelope, request.peer, request.buffer.bytes});
    };
    context_.posted.for_each([&](const Request& request) {
        if (outages_.is_awaited(request)) add(Sort::receive, request);
    });
    for (const auto& peer : peers_) {
        if (peer->in.receiving()) add(Sort::receive, *peer->in.receiving());
        for (const Pull& pull : peer->receiver.pulls()) add(Sort::receive, *pull.request);
        peer->sender.for_each_request([&](const Request& request) { add(Sort::send, request); });
        for (const Request& request : peer->out.waiting()) add(Sort::send, request);
    }
    for (const Message& message : context_.unexpected.in_order()) {
        found.push_back({Sort::unmatched_message, message.envelope, message.peer, message.bytes});
    }
    return found;
}

} // namespace shunt::pml::ob1
