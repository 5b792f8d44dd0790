#include "mca/pml/ob1/outbound.hpp"

#include <bit>

#include "mca/pml/ob1/peer_context.hpp"
#include "runtime/progress/engine.hpp"

namespace shunt::pml::ob1 {
namespace {

// Sends this close together, with no progress in between, are a burst.
constexpr Nanos burst_gap = 20 * microsecond;
// After a blocking send the program may well go and compute, so it takes more of them to start a batch.
constexpr unsigned blocking_sends_before_batch = 8;
// Acknowledgements mostly ride on replies. Without any, ask for this many in each ring's worth.
constexpr std::uint64_t acks_per_ring = 4;
// On a lane that cannot fail, the peer copies one piece of a message out while we copy the next in.
constexpr std::uint64_t pieces_per_message = 4;
constexpr std::uint64_t smallest_piece = 8 << 10;

std::uint64_t piece_size(const bml::Lane& lane, std::uint64_t message_bytes) {
    return std::min<std::uint64_t>(std::max(std::bit_ceil(message_bytes / pieces_per_message), smallest_piece),
                                   lane.max_payload);
}

} // namespace

bool Outbound::try_send_with_checks(Envelope envelope, const void* data, std::uint64_t bytes, SendMode mode) {
    if (context_.faults.any()) [[unlikely]] {
        if (context_.faults.interruption(envelope.context)) return false;
        const Frame frame = eager_frame(envelope, bytes);
        if (!retains_)
            return bytes < direct_limit() && lane_->send(&frame, sizeof frame, data, bytes) != SHUNT_BTL_AGAIN;
    }
    if (throttled_ || !waiting_.empty() || !make_room(sizeof(Frame) + bytes)) return false;
    ring_.append(eager_frame(envelope, bytes));
    ring_.append(Buffer::contiguous(data, bytes));
    send_or_batch(mode);
    return true;
}

void Outbound::start(Request& request, SendMode mode) {
    engine.note_activity();
    context_.bytes_until_poll -= PeerContext::message_weight;
    if (is_eager(request)) context_.bytes_until_poll -= static_cast<std::int64_t>(request.buffer.bytes);
    if (waiting_.empty() && emit(request) == Emitted::yes) {
        send_or_batch(mode);
    } else {
        request.stage = Request::Stage::queued;
        waiting_.push_back(request);
        context_.schedule_pump(peer_);
        engine.flush_soon();
    }
    update_direct_limit();
}

void Outbound::cancel(Request& request) {
    if (&request == waiting_.front()) {
        if (mid_message_) return;
        staging_.discard();
    }
    waiting_.remove(request);
    context_.complete_withdrawn(request);
    context_.schedule_pump(peer_); // a shorter message behind it may fit
}

void Outbound::cancel_interrupted() {
    std::vector<Request*> interrupted;
    for (Request& request : waiting_) {
        if (context_.faults.interruption(request.envelope.context)) interrupted.push_back(&request);
    }
    for (Request* request : interrupted) cancel(*request);
}

// Control frames need no room: there are at most a few for each request, and the peer may be waiting for it.
void Outbound::queue(const Frame& frame) {
    context_.retained += ring_.reserve(sizeof frame);
    ring_.append(frame);
    direct_below_ = 0;
    context_.schedule_pump(peer_);
}

bool Outbound::is_eager(const Request& request) const {
    return request.buffer.bytes < eager_below_ && request.mode != SendMode::synchronous && !throttled_;
}

// A read in place saves a copy but enters the kernel. That pays when this rank can leave, or can take half of the work.
bool Outbound::is_best_read(const Request& request) const {
    const std::uint64_t bytes = request.buffer.bytes;
    const bool is_busy = request.mode == SendMode::exchanging && bytes <= context_.settings.exchange_limit;
    return bytes != 0 && !retains_ && lane_ && !is_busy;
}

bool Outbound::make_room(std::uint64_t bytes) {
    const std::uint64_t needed = ring_.size() + bytes;
    const bool may_grow = context_.retained < context_.settings.retention_budget;
    if (!ring_.empty() && (needed > context_.settings.retention_limit || (needed > ring_.capacity() && !may_grow))) {
        return false;
    }
    context_.retained += ring_.reserve(bytes);
    return true;
}

// Puts a message into the stream. An eager one is then complete.
Outbound::Emitted Outbound::emit(Request& request) {
    if (eager_below_ == 0) return Emitted::no_room;
    if (!mid_message_ && !is_eager(request)) return announce(request);
    if (!retains_) {
        if (emit_directly(request) == Emitted::no_room) return Emitted::no_room;
    } else {
        if (!make_room(sizeof(Frame) + request.buffer.bytes)) return Emitted::no_room;
        ring_.append(eager_frame(request.envelope, request.buffer.bytes));
        ring_.append(request.buffer);
    }
    context_.complete(request, Status::ok);
    return Emitted::yes;
}

Outbound::Emitted Outbound::emit_directly(Request& request) {
    if (!lane_ || (!mid_message_ && !transmit())) return Emitted::no_room;
    const Buffer& buffer = request.buffer;
    const Frame first = eager_frame(request.envelope, buffer.bytes);
    const Kind more = Kind::more;
    do {
        const std::uint64_t length = std::min(buffer.bytes - mid_offset_, piece_size(*lane_, buffer.bytes));
        const shunt_btl_result result = mid_message_ ? staging_.send(*lane_, more, buffer, mid_offset_, length)
                                                     : staging_.send(*lane_, first, buffer, mid_offset_, length);
        if (result == SHUNT_BTL_AGAIN) return Emitted::no_room;
        ++context_.fragments_sent;
        mid_message_ = true;
        mid_offset_ += length;
    } while (mid_offset_ < buffer.bytes);
    mid_message_ = false;
    mid_offset_ = 0;
    return Emitted::yes;
}

Outbound::Emitted Outbound::announce(Request& request) {
    using Extra = Announcement::Extra;
    const Buffer& buffer = request.buffer;
    const bool whole = buffer.bytes < eager_below_ && !throttled_;
    if (!make_room(sizeof(Frame) + sizeof(Announcement) + (whole ? buffer.bytes : sizeof(shunt_btl_key)))) {
        return Emitted::no_room;
    }
    staging_.discard();
    Announcement announcement{peer_.sender.offer(request), buffer.bytes, whole ? Extra::message : Extra::nothing};
    Buffer extra = whole ? buffer : Buffer{};
    shunt_btl_key key{};
    if (!whole && is_best_read(request) && peer_.sender.expose_whole(announcement.offer, *lane_, key)) {
        announcement.extra = Extra::key;
        extra = Buffer::contiguous(&key, sizeof key);
    }
    Frame frame = eager_frame(request.envelope, sizeof announcement + extra.bytes);
    frame.kind = Kind::announce;
    ring_.append(frame);
    ring_.append(announcement);
    ring_.append(extra);
    return Emitted::yes;
}

// A lone message goes at once. In a burst, the later ones gather until the program waits or the batch is full.
void Outbound::send_or_batch(SendMode mode) {
    const Settings& settings = context_.settings;
    engine.note_activity();
    const bool same_burst = burst_epoch_ == context_.epoch;
    if (retains_ && same_burst && ring_.end() - sent_ < settings.batch_size) {
        const unsigned lead = mode == SendMode::nonblocking ? 1 : blocking_sends_before_batch;
        const bool batch_is_open = peer_.pump_is_scheduled && burst_length_ > lead;
        if (!batch_is_open && settings.now() - burst_time_ > burst_gap) burst_length_ = 0;
        if (burst_length_ >= lead) {
            burst_length_ = lead + 1;
            context_.schedule_pump(peer_);
            return engine.flush_soon();
        }
    }
    if (!transmit()) {
        context_.schedule_pump(peer_);
        engine.flush_soon();
    }
    if (!retains_) return;
    burst_length_ = same_burst ? burst_length_ + 1 : 1;
    burst_epoch_ = context_.epoch;
    burst_time_ = settings.now();
}

// Sends what the ring holds and the lane has not yet had. False if the lane is full.
bool Outbound::transmit() {
    if (!lane_) {
        if (!is_drained()) context_.bml.want_lane(peer_.index); // the last may have been closed for being idle
        return true;
    }
    if (!retains_) return transmit_unsequenced();
    SHUNT_ASSERT(ring_.begin() <= ack_requested_at_ && ack_requested_at_ <= sent_ && sent_ <= ring_.end());
    const bool mirror_has_room = !has_side_work_ || do_side_work();
    const bool is_stuck = !waiting_.empty() || context_.finishing;
    while (sent_ < ring_.end() || ack_due_ || (is_stuck && ack_requested_at_ < sent_)) {
        const auto run = sent_ < ring_.end() ? ring_.run_at(sent_, LaneState::of(*lane_).payload_limit())
                                             : std::span<const std::byte>();
        const std::uint64_t end = sent_ + run.size();
        const bool wants_ack = (is_stuck && end == ring_.end() && ack_requested_at_ < end) ||
                               end - ack_requested_at_ >= context_.settings.retention_limit / acks_per_ring;
        const SliceHeader header{.wants_ack = wants_ack, .offset = sent_, .ack = peer_.in.received()};
        const bml::Lane::Send send = lane_->in_burst(end == ring_.end());
        if (lane_->send_by(send, &header, sizeof header, run.data(), run.size()) == SHUNT_BTL_AGAIN) return false;
        ++context_.fragments_sent;
        sent_ = end;
        if (wants_ack) ack_requested_at_ = end;
        ack_due_ = false;
        peer_.in.note_acked();
    }
    return mirror_has_room;
}

// False if the mirror is full. Its slices ask for no acknowledgement, which would come back on the peer's stream lane:
// the detector's pings fetch one on the mirror itself.
[[gnu::noinline]] bool Outbound::do_side_work() {
    if (ring_.empty()) return true;
    peer_.detector.start();
    has_side_work_ = mirror_ != nullptr;
    for (mirror_sent_ = mirrored_bytes(); mirror_ && mirror_sent_ < ring_.end();) {
        const auto run = ring_.run_at(mirror_sent_, LaneState::of(*mirror_).payload_limit());
        const SliceHeader header{.offset = mirror_sent_, .ack = peer_.in.received()};
        if (mirror_->send(&header, sizeof header, run.data(), run.size()) == SHUNT_BTL_AGAIN) return false;
        ++context_.fragments_sent;
        mirror_sent_ += run.size();
    }
    return true;
}

bool Outbound::transmit_unsequenced() {
    const Kind more = Kind::more;
    while (!ring_.empty()) {
        const auto run = ring_.run_at(ring_.begin(), lane_->max_payload);
        if (mid_message_ || lane_->send(&more, sizeof more, run.data(), run.size()) == SHUNT_BTL_AGAIN) return false;
        ++context_.fragments_sent;
        ring_.drop_before(ring_.begin() + run.size());
    }
    return true;
}

bool Outbound::pump() {
    while (Request* request = waiting_.pop_front()) {
        if (emit(*request) == Emitted::yes) continue;
        waiting_.push_front(*request);
        break;
    }
    const bool lane_is_full = !transmit();
    update_direct_limit();
    // A ring that is full of unacknowledged bytes needs no retry: the acknowledgement will ask for attention.
    return lane_is_full || (!retains_ && lane_ && !waiting_.empty());
}

inline std::uint64_t Outbound::direct_limit() const {
    const bool is_clear = !retains_ && lane_ && !throttled_ && is_drained();
    return is_clear ? piece_size(*lane_, 0) + 1 : 0;
}

void Outbound::update_direct_limit() {
    direct_below_ = context_.faults.any() ? 0 : direct_limit();
}

void Outbound::use_lane(bml::Lane* lane) {
    if (lane == lane_) return;
    lane_ = lane;
    mirror_on(nullptr);
    direct_below_ = 0;
    // The old lane may have lost any of these bytes, and our last acknowledgement too.
    sent_ = ack_requested_at_ = ring_.begin();
    ack_due_ = peer_.in.received() != 0;
    if (!lane) return;
    SHUNT_ASSERT(eager_below_ == 0 || retains_ != lane->cannot_fail); // nothing was kept, or offsets would be lost
    retains_ = !lane->cannot_fail;
    eager_below_ = std::uint64_t{std::min(lane->module->eager_limit, longest_eager_message)} + 1;
}

void Outbound::lane_closed(const bml::Lane& lane) {
    if (&lane == lane_) use_lane(nullptr);
    if (&lane == mirror_) mirror_on(nullptr);
}

void Outbound::mirror_on(bml::Lane* lane) {
    if (std::exchange(mirror_, lane) == lane || !lane) return;
    SHUNT_ASSERT(retains_ && lane_ && lane != lane_);
    mirror_sent_ = ring_.begin();
    has_side_work_ = true;
    context_.schedule_pump(peer_);
}

bool Outbound::acknowledged(std::uint64_t offset) {
    if (offset > ring_.end()) return false;
    if (offset <= ring_.begin()) return true;
    ring_.drop_before(offset);
    sent_ = std::max(sent_, offset);
    ack_requested_at_ = std::max(ack_requested_at_, offset);
    if (!waiting_.empty()) context_.schedule_pump(peer_);
    if (ring_.empty()) ++context_.news; // for a wait until the stream has drained
    return true;
}

void Outbound::send_ack() {
    ack_due_ = true;
    context_.schedule_pump(peer_);
}

void Outbound::set_throttled(bool throttled) {
    throttled_ = throttled;
    update_direct_limit();
}

void Outbound::free_ring() {
    context_.retained -= ring_.free_if_empty();
}

void Outbound::shrink_if_idle() {
    if (std::exchange(end_when_last_seen_, ring_.end()) == ring_.end()) free_ring();
}

void Outbound::fail() {
    while (Request* request = waiting_.pop_front()) context_.complete(*request, peer_.loss_status);
    ring_.drop_before(ring_.end());
    use_lane(nullptr);
    sent_ = ack_requested_at_ = ring_.end();
    eager_below_ = 0;
    mid_message_ = false;
}

} // namespace shunt::pml::ob1
