#include "mca/pml/ob1/rendezvous_sender.hpp"

#include <limits>

#include "mca/pml/ob1/peer_context.hpp"

namespace shunt::pml::ob1 {

std::uint64_t RendezvousSender::offer(Request& request) {
    if (free_slots_.empty()) {
        free_slots_.push_back(static_cast<std::uint32_t>(offers_.size()));
        offers_.emplace_back();
    }
    const std::uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    offers_[slot].request = &request;
    request.stage = Request::Stage::announced;
    return request.stamp = std::uint64_t{offers_[slot].generation} << 32 | slot;
}

RendezvousSender::Offer* RendezvousSender::find(std::uint64_t id) {
    const auto slot = static_cast<std::uint32_t>(id);
    return slot < offers_.size() && offers_[slot].request && offers_[slot].generation == id >> 32 ? &offers_[slot]
                                                                                                  : nullptr;
}

bool RendezvousSender::expose_whole(std::uint64_t id, bml::Lane& lane, shunt_btl_key& key) {
    Offer& offer = *find(id);
    const Buffer& buffer = offer.request->buffer;
    if (buffer.layout || !SHUNT_BTL_HAS(lane.btl, read)) return false;
    if (lane.btl->expose(lane.endpoint, buffer.base, buffer.bytes, &key, &offer.exposure) != SHUNT_BTL_DONE)
        return false;
    offer.exposed_on = &lane;
    return true;
}

void RendezvousSender::cancel_interrupted() {
    for (const Offer& offer : offers_) {
        const bool is_interrupted = offer.request && context_.faults.interruption(offer.request->envelope.context);
        if (is_interrupted && !offer.copy) cancel(*offer.request);
    }
}

void RendezvousSender::cancel(const Request& request) {
    Offer& offer = *find(request.stamp);
    if (offer.finished || offer.pulled || std::exchange(offer.cancelling, true)) return;
    peer_.out.queue({.kind = Kind::cancel, .context = request.stamp});
}

bool RendezvousSender::pull(LaneState& state, const RangeHeader& header) {
    Offer* offer = find(header.offer);
    if (!offer || offer->finished) return true; // from a lane that the peer has since given up
    const Buffer& buffer = offer->request->buffer;
    if (header.length == 0 || header.offset > buffer.bytes || header.length > buffer.bytes - header.offset)
        return false;

    ServedRange& range = *context_.served_ranges.create();
    range.is_range = false;
    range.may_expose = header.may_read != 0 && state.can_read && state.can_use_in_place(*offer->request);
    range.offer = header.offer;
    range.offset = header.offset;
    range.length = header.length;
    ++offer->served_ranges;
    // The peer asks further on only as earlier ranges arrive.
    if (header.offset > offer->furthest_asked)
        peer_.bulk_bytes += header.offset - std::exchange(offer->furthest_asked, header.offset);
    offer->pulled = true;
    state.to_serve.push_back(range);
    context_.schedule_pump(peer_);
    return true;
}

void RendezvousSender::release(LaneState& state, const RangeHeader& header) {
    for (ServedRange& range : state.served) {
        if (!range.exposed || range.offer != header.offer || range.offset != header.offset) continue;
        range.length = 0;
        has_releases_ = true;
        return context_.schedule_pump(peer_);
    }
}

bool RendezvousSender::finished(std::uint64_t id, Status status) {
    Offer* offer = find(id);
    if (!offer || offer->finished || (status == Status::cancelled && !offer->cancelling)) return false;
    offer->finished = true;
    offer->status = status;
    if (offer->served_ranges == 0 && !offer->exposed_on) {
        close(*offer, status);
    } else {
        to_purge_.push_back(id);
        context_.schedule_pump(peer_);
    }
    return true;
}

bool RendezvousSender::claimed(std::uint64_t id) {
    const Offer* offer = find(id);
    if (!offer || !offer->cancelling) return false;
    to_copy_.push_back(id);
    context_.schedule_pump(peer_);
    return true;
}

// The send is too late to cancel, yet must not wait for the peer's program to receive it.
void RendezvousSender::switch_to_copy(std::uint64_t id) {
    Offer* offer = find(id);
    if (!offer || offer->finished || offer->pulled || offer->copy) return;
    withdraw_whole(*offer);
    Request& users = *offer->request;
    auto bytes = std::make_unique_for_overwrite<std::byte[]>(users.buffer.bytes);
    users.buffer.pack(0, bytes.get(), users.buffer.bytes);
    const Request stand_in{users.envelope, Buffer::contiguous(bytes.get(), users.buffer.bytes), users.peer};
    offer->copy = std::make_unique<Copy>(Copy{stand_in, std::move(bytes)});
    offer->request = &offer->copy->request;
    context_.complete(users, Status::ok);
}

bool RendezvousSender::pump() {
    for (; !to_copy_.empty(); to_copy_.pop_back()) switch_to_copy(to_copy_.back());
    for (; !to_purge_.empty(); to_purge_.pop_back()) purge(to_purge_.back());
    const bool released = std::exchange(has_releases_, false);
    bool lane_is_full = false;
    for (const auto& state : peer_.lanes) {
        for (ServedRange& range : state->served) {
            if (!released) break;
            if (range.exposed && range.length == 0) withdraw(*state, range);
        }
        while (!state->to_serve.empty() && serve(*state, *state->to_serve.front())) {
        }
        lane_is_full |= !state->to_serve.empty();
    }
    return lane_is_full;
}

// False if the lane is full.
bool RendezvousSender::serve(LaneState& state, ServedRange& range) {
    bml::Lane& lane = state.lane;
    const Request& request = *find(range.offer)->request;
    if (std::exchange(range.may_expose, false)) {
        range.exposed = lane.btl->expose(lane.endpoint, request.buffer.base + range.offset, range.length, &range.key,
                                         &range.exposure) == SHUNT_BTL_DONE;
    }
    if (!range.exposed) return stream(state, range, request);

    const ExposureHeader header{{Kind::exposed, 0, {}, range.offer, range.offset, range.length}, range.key};
    if (lane.send(&header, sizeof header) == SHUNT_BTL_AGAIN) return false;
    ++context_.fragments_sent;
    lane.bytes_sent += range.length;
    dequeue(state, range);
    return true;
}

bool RendezvousSender::stream(LaneState& state, ServedRange& range, const Request& request) {
    const Buffer& buffer = request.buffer;
    const bool in_place = state.can_use_in_place(request);
    while (range.length != 0) {
        const std::uint64_t largest =
            std::min(state.payload_limit(), in_place ? buffer.bytes : Staging::largest_packed_piece);
        const RangeHeader header{Kind::data, 0, {}, range.offer, range.offset, std::min(range.length, largest)};
        const shunt_btl_result result =
            in_place
                ? state.lane.send_by(state.lane.in_stable_burst(header.length == range.length), &header, sizeof header,
                                     buffer.base + header.offset, header.length, static_cast<Token*>(&range))
                : state.staging.send_copy(state.lane, header, buffer, header.offset, header.length);
        if (result == SHUNT_BTL_AGAIN) return false;
        ++context_.fragments_sent;
        if (result == SHUNT_BTL_PENDING) ++range.borrowed;
        range.offset += header.length;
        range.length -= header.length;
    }
    dequeue(state, range);
    if (range.borrowed == 0) end_range(state, range);
    return true;
}

void RendezvousSender::dequeue(LaneState& state, ServedRange& range) {
    if (&range == state.to_serve.front()) state.staging.discard();
    state.to_serve.remove(range);
    state.served.push_back(range);
    range.in_queue = false;
}

void RendezvousSender::send_completed(LaneState& state, ServedRange& range) {
    if (--range.borrowed == 0 && !range.in_queue) end_range(state, range);
}

// Ends a range that is out of the queue, unless the BTL still has some of its bytes.
void RendezvousSender::withdraw(LaneState& state, ServedRange& range) {
    if (std::exchange(range.exposed, false)) state.lane.btl->withdraw(state.lane.endpoint, range.exposure);
    if (range.borrowed == 0) end_range(state, range);
}

void RendezvousSender::end_range(LaneState& state, ServedRange& range) {
    Offer& offer = *find(range.offer);
    state.served.remove(range);
    context_.served_ranges.destroy(&range);
    --offer.served_ranges;
    complete_if_unused(offer);
}

// The peer has all it wants, but a lane that it gave up may still be at work on the buffer. The send completes only
// when each such lane has finished with it or been closed, which the peer's notice of the loss will see to.
void RendezvousSender::purge(std::uint64_t id) {
    for (const auto& state : peer_.lanes) {
        for (ServedRange& range : state->to_serve) {
            if (range.offer == id) dequeue(*state, range);
        }
        for (ServedRange& range : state->served) {
            if (range.offer == id) withdraw(*state, range);
        }
    }
    Offer* offer = find(id);
    if (!offer || !offer->exposed_on) return;
    if (!offer->pulled && offer->status == Status::ok) offer->exposed_on->bytes_sent += offer->request->buffer.bytes;
    withdraw_whole(*offer);
    complete_if_unused(*offer);
}

void RendezvousSender::withdraw_whole(Offer& offer) {
    if (bml::Lane* lane = std::exchange(offer.exposed_on, nullptr)) lane->btl->withdraw(lane->endpoint, offer.exposure);
}

void RendezvousSender::lane_released(LaneState& state) {
    for (ServedRange& range : state.to_serve) dequeue(state, range);
    for (ServedRange& range : state.served) end_range(state, range);
    if (!state.lane.cannot_fail) return;
    for (Offer& offer : offers_) {
        if (std::exchange(offer.exposed_on, nullptr)) complete_if_unused(offer);
    }
}

void RendezvousSender::complete_if_unused(Offer& offer) {
    if (offer.finished && offer.served_ranges == 0 && !offer.exposed_on) close(offer, offer.status);
}

void RendezvousSender::close(Offer& offer, Status status) {
    SHUNT_ASSERT(offer.served_ranges == 0 && !offer.exposed_on); // no lane can touch the buffer any more
    if (status == Status::cancelled)
        context_.complete_withdrawn(*offer.request);
    else
        context_.complete(*offer.request, status);
    offer = {.generation = offer.generation + 1};
    if (offer.generation == std::numeric_limits<std::uint32_t>::max())
        ++retired_slots_;
    else
        free_slots_.push_back(static_cast<std::uint32_t>(&offer - offers_.data()));
}

void RendezvousSender::fail() {
    for (Offer& offer : offers_) {
        if (offer.request) close(offer, peer_.loss_status);
    }
}

} // namespace shunt::pml::ob1
