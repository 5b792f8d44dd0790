#include "mca/pml/ob1/rendezvous_receiver.hpp"

#include "mca/pml/ob1/peer_context.hpp"

namespace shunt::pml::ob1 {
namespace {

constexpr unsigned most_ranges_per_lane = 32;
// One in flight and one behind it keeps a lane busy, and lets the next be registered while this one is read.
constexpr std::uint64_t ranges_in_flight = 2;
constexpr std::uint64_t largest_read = 1 << 30;
// Sharing out less than this many of the smallest ranges costs more in fragments than a second rail gains.
constexpr std::uint64_t smallest_stripe_in_ranges = 4;
// A lane that holds up this many ranges in a row is left out, for so long that trying it again costs a few percent.
constexpr unsigned dragging_ranges_to_withhold = 3;
constexpr Nanos pause_per_range_time = 64;
constexpr Nanos longest_pause = second;

Range* find_asked(const LaneState& state, const RangeHeader& header) {
    for (Range& range : state.ranges_awaited) {
        if (range.state == Range::State::asked && range.pull->offer == header.offer && range.offset == header.offset) {
            return &range;
        }
    }
    return nullptr;
}

} // namespace

void RendezvousReceiver::start(Request& request, const Announcement& announcement, const std::byte* extra) {
    const std::uint64_t length = std::min(announcement.bytes, request.buffer.bytes);
    if (peer_.is_lost()) return context_.complete(request, peer_.loss_status);
    if (announcement.extra == Announcement::Extra::message || length == 0) {
        request.buffer.unpack(0, extra, length);
        return finish(request, announcement.offer);
    }
    const bool has_key = announcement.extra == Announcement::Extra::key;
    Pull& pull = *context_.pulls.create(&request, announcement.offer, length, std::uint64_t{0}, length, has_key);
    if (has_key) pull.key = load<shunt_btl_key>(extra);
    pulls_.push_back(pull);
    to_assign_.push_back(pull);
    context_.schedule_pump(peer_);
}

void RendezvousReceiver::finish(Request& request, std::uint64_t offer) {
    peer_.out.queue({.kind = Kind::finish, .context = offer});
    context_.complete_receive(request);
}

bool RendezvousReceiver::pump() {
    if (pulls_.empty()) return false;
    bool lane_is_full = false;
    std::uint64_t in_use = 0;
    do { // a read that is done at once makes room for the next
        assign_ranges();
        in_use = context_.ranges.in_use();
        lane_is_full = false;
        for (const auto& state : peer_.lanes) lane_is_full |= !start_ranges(*state);
    } while (context_.ranges.in_use() != in_use);
    return lane_is_full;
}

void RendezvousReceiver::assign_ranges() {
    if (to_reassign_.empty() && to_assign_.empty()) return;
    if (peer_.lanes.empty()) return context_.bml.want_lane(peer_.index); // they may have been closed for being idle
    std::uint64_t best = 0;
    for (const auto& state : peer_.lanes) best = std::max(best, state->lane.tier());
    const bool withholds = any_takes_ranges(best);
    const auto takes_ranges = [=](const LaneState& state) {
        return state.lane.tier() == best && !state.lane.is_stand_in && !(withholds && state.withheld_until != 0);
    };
    // A lane that has yet to be measured must be left a share, or it never would be.
    double best_rate = 0;
    for (const auto& state : peer_.lanes) best_rate = std::max(best_rate, state->sizer.rate());
    const auto rate_of = [=](const LaneState& state) {
        return state.sizer.rate() > 0 ? state.sizer.rate() : best_rate;
    };
    double total_rate = 0;
    for (const auto& state : peer_.lanes) total_rate += takes_ranges(*state) ? rate_of(*state) : 0;

    const Pull* first = to_assign_.front();
    if (!asked_for_all_lanes_ && first && first->length > context_.settings.min_range) {
        asked_for_all_lanes_ = true;
        context_.bml.want_all_lanes(peer_.index);
    }
    for (bool assigned = true; std::exchange(assigned, false);) {
        for (const auto& state : peer_.lanes) {
            if (to_reassign_.empty() && to_assign_.empty()) return;
            if (!takes_ranges(*state) || !has_room(*state)) continue;
            assign_range(*state, total_rate > 0 ? rate_of(*state) / total_rate : 1);
            assigned = true;
        }
    }
}

// Whether a lane of that tier is not being left out. This also ends the pauses that are over, or
// that have lost their reason because the other lanes are no longer much faster.
bool RendezvousReceiver::any_takes_ranges(std::uint64_t tier) {
    bool found = false;
    for (const auto& state : peer_.lanes) {
        if (state->withheld_until != 0) [[unlikely]] {
            const auto is_faster = [&](const auto& other) { return state->sizer.was_far_slower_than(other->sizer); };
            if (context_.settings.now() >= state->withheld_until || std::ranges::none_of(peer_.lanes, is_faster))
                state->withheld_until = 0;
            else if (std::exchange(state->drag_is_news, false))
                context_.bml.report_slow(state->lane);
        }
        found |= state->lane.tier() == tier && state->withheld_until == 0;
    }
    return found;
}

void RendezvousReceiver::judge_pace(LaneState& state, Nanos now) {
    const bool has_dragged = std::ranges::any_of(peer_.lanes, [&](const auto& other) {
        return other->lane.tier() == state.lane.tier() && other->withheld_until == 0 &&
               state.sizer.has_dragged_beside(other->sizer);
    });
    state.ranges_that_dragged = has_dragged ? state.ranges_that_dragged + 1 : 0;
    if (state.ranges_that_dragged < dragging_ranges_to_withhold) return;
    state.withheld_until = now + std::min(pause_per_range_time * state.sizer.last_time(), longest_pause);
    state.drag_is_news = true;
}

bool RendezvousReceiver::has_room(const LaneState& state) const {
    return state.range_count < most_ranges_per_lane &&
           (state.lane.cannot_fail || state.bytes_wanted < ranges_in_flight * state.sizer.range());
}

// What a lost lane left undone goes first. `share` is the lane's part of the speed of all.
void RendezvousReceiver::assign_range(LaneState& state, double share) {
    Range* leftover = to_reassign_.front();
    Pull& pull = leftover ? *leftover->pull : *to_assign_.front();
    std::uint64_t& offset = leftover ? leftover->offset : pull.unassigned;
    const std::uint64_t left = leftover ? leftover->length : pull.length - pull.unassigned;

    std::uint64_t length = std::min(left, largest_read);
    if (!state.lane.cannot_fail) {
        const std::uint64_t smallest = context_.settings.min_range;
        const auto stripe = static_cast<std::uint64_t>(share * static_cast<double>(pull.length));
        length = std::min({left, state.sizer.range(), std::max(stripe, smallest_stripe_in_ranges * smallest)});
        if (left - length < smallest / 2) length = left;
    }

    Range& range = *context_.ranges.create();
    range.is_range = true;
    range.pull = &pull;
    range.offset = offset;
    range.length = range.first_length = length;
    range.may_read = state.can_read && state.can_use_in_place(*pull.request) && pull.has_key == state.lane.cannot_fail;
    if (range.may_read && pull.has_key) range.state = Range::State::to_read;
    if (!state.lane.cannot_fail) {
        range.asked_at = context_.settings.now();
        peer_.detector.start();
    }
    state.ranges_to_start.push_back(range);
    state.bytes_wanted += length;
    ++state.range_count;

    offset += length;
    if (leftover) leftover->length -= length;
    if (length < left) return;
    if (leftover)
        context_.ranges.destroy(to_reassign_.pop_front());
    else
        to_assign_.remove(pull);
}

// False if the lane is full.
bool RendezvousReceiver::start_ranges(LaneState& state) {
    while (Range* range = state.ranges_to_start.front()) {
        const bool reads = range->state == Range::State::to_read;
        const RangeHeader request{Kind::pull, range->may_read, {}, range->pull->offer, range->offset, range->length};
        const shunt_btl_result result = reads ? start_read(state, *range) : state.lane.send(&request, sizeof request);
        if (result == SHUNT_BTL_AGAIN) return false;
        if (result == SHUNT_BTL_DECLINED) continue;
        ++context_.fragments_sent;
        state.ranges_to_start.remove(*range);
        state.ranges_awaited.push_back(*range);
        range->state = reads ? Range::State::reading : Range::State::asked;
        if (reads && result == SHUNT_BTL_DONE) read_completed(state, *range);
    }
    for (; !state.releases.empty(); state.releases.pop_back()) {
        if (state.lane.send(&state.releases.back(), sizeof(RangeHeader)) == SHUNT_BTL_AGAIN) return false;
    }
    return true;
}

shunt_btl_result RendezvousReceiver::start_read(LaneState& state, Range& range) {
    const Pull& pull = *range.pull;
    const shunt_btl_result result = state.lane.btl->read(
        state.lane.endpoint, pull.request->buffer.base + range.offset, range.length,
        range.has_own_key ? &range.key : &pull.key, range.has_own_key ? 0 : range.offset, static_cast<Token*>(&range));
    if (result != SHUNT_BTL_DECLINED) return result;
    if (range.has_own_key) state.releases.push_back({Kind::release, 0, {}, pull.offer, range.offset, range.length});
    range.state = Range::State::to_ask;
    range.may_read = range.has_own_key = false;
    return result;
}

void* RendezvousReceiver::place(const LaneState& state, const RangeHeader& header, std::size_t length) const {
    const Range* range = find_asked(state, header);
    if (!range || length > range->length || !state.can_use_in_place(*range->pull->request)) return nullptr;
    return range->pull->request->buffer.base + range->offset;
}

bool RendezvousReceiver::data(LaneState& state, const RangeHeader& header, const void* payload, std::size_t length) {
    Range* range = find_asked(state, header);
    if (!range || length == 0 || length > range->length || length != header.length) return false;
    const Buffer& buffer = range->pull->request->buffer;
    if (buffer.layout || payload != buffer.base + range->offset) buffer.unpack(range->offset, payload, length);
    arrived(state, *range, length);
    return true;
}

bool RendezvousReceiver::exposed(LaneState& state, const ExposureHeader& header) {
    Range* range = find_asked(state, header.range);
    if (!range || !range->may_read || range->length != header.range.length) return false;
    range->key = header.key;
    range->has_own_key = true;
    range->state = Range::State::to_read;
    state.ranges_awaited.remove(*range);
    state.ranges_to_start.push_back(*range);
    context_.schedule_pump(peer_);
    return true;
}

void RendezvousReceiver::read_completed(LaneState& state, Range& range) {
    state.lane.bytes_received += range.length;
    // The finish releases the last exposure.
    if (range.has_own_key && range.length != range.pull->missing) {
        state.releases.push_back({Kind::release, 0, {}, range.pull->offer, range.offset, range.length});
    }
    arrived(state, range, range.length);
}

void RendezvousReceiver::arrived(LaneState& state, Range& range, std::uint64_t length) {
    Pull& pull = *range.pull;
    SHUNT_ASSERT(length <= range.length && range.length <= pull.missing && range.offset + range.length <= pull.length);
    range.offset += length;
    range.length -= length;
    pull.missing -= length;
    peer_.bulk_bytes += length;
    state.bytes_wanted -= length;
    context_.schedule_pump(peer_);
    if (range.length != 0) return;

    const Settings& settings = context_.settings;
    // A short message says more about latency than about the lane's speed.
    if (!state.lane.cannot_fail && range.first_length >= settings.min_range) {
        const Nanos now = settings.now();
        state.sizer.record(range.first_length, range.asked_at, now, settings.min_range, settings.max_range);
        judge_pace(state, now);
    }
    state.ranges_awaited.remove(range);
    --state.range_count;
    context_.ranges.destroy(&range);
    if (pull.missing != 0) return;
    pulls_.remove(pull);
    finish(*pull.request, pull.offer);
    context_.pulls.destroy(&pull);
}

// Nothing more from the lane can land in a buffer, and it is safe to ask another.
void RendezvousReceiver::lane_released(LaneState& state) {
    asked_for_all_lanes_ = false; // the BML forgets that when it closes idle lanes
    while (Range* range = state.ranges_awaited.pop_front()) to_reassign_.push_back(*range);
    while (Range* range = state.ranges_to_start.pop_front()) to_reassign_.push_back(*range);
}

// A range cannot simply be asked of a second lane: the first could still write it after the receive has completed.
void RendezvousReceiver::leave_sick_lanes() {
    unsigned best = 0;
    for (const auto& state : peer_.lanes) best = std::max(best, state->lane.fitness());
    for (const auto& state : peer_.lanes) {
        if (state->lane.fitness() < best && state->range_count != 0) context_.bml.reset(state->lane);
    }
}

void RendezvousReceiver::fail() {
    while (Range* range = to_reassign_.pop_front()) context_.ranges.destroy(range);
    to_assign_ = {};
    while (Pull* pull = pulls_.pop_front()) {
        context_.complete(*pull->request, peer_.loss_status);
        context_.pulls.destroy(pull);
    }
}

} // namespace shunt::pml::ob1
