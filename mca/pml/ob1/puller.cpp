#include "mca/pml/ob1/peer.hpp"

namespace shunt::pml::ob1 {
namespace {

constexpr unsigned most_ranges_per_lane = 32;
// One in flight and one behind it keeps a lane busy, and lets the next be registered while this one is read.
constexpr std::uint64_t ranges_in_flight = 2;
constexpr std::uint64_t largest_read = 1 << 30;
// Sharing out less than this many of the smallest ranges costs more in fragments than a second rail gains.
constexpr std::uint64_t smallest_stripe_in_ranges = 4;

Range* find_asked(const LaneWork& work, const RangeHeader& header) {
    for (Range& range : work.ranges_awaited) {
        if (range.state == Range::State::asked && range.pull->offer == header.offer && range.offset == header.offset) {
            return &range;
        }
    }
    return nullptr;
}

} // namespace

void Puller::start(Request& request, const Announcement& announcement, const std::byte* extra) {
    const std::uint64_t length = std::min(announcement.bytes, request.buffer.bytes);
    if (!peer_.loss.empty()) return common_.complete(request, Status::unreachable);
    if (announcement.extra == Announcement::Extra::message || length == 0) {
        request.buffer.unpack(0, extra, length);
        return finish(request, announcement.offer);
    }
    const bool has_key = announcement.extra == Announcement::Extra::key;
    Pull& pull = *common_.pulls.create(&request, announcement.offer, length, std::uint64_t{0}, length, has_key);
    if (has_key) pull.key = load<shunt_btl_key>(extra);
    pulls_.push_back(pull);
    to_assign_.push_back(pull);
    common_.attend(peer_);
}

void Puller::finish(Request& request, std::uint64_t offer) {
    peer_.out.queue({.kind = Kind::finish, .context = offer});
    common_.complete_receive(request);
}

bool Puller::pump() {
    if (pulls_.empty()) return false;
    bool lane_is_full = false;
    std::uint64_t in_use = 0;
    do { // a read that is done at once makes room for the next
        assign_ranges();
        in_use = common_.ranges.in_use();
        lane_is_full = false;
        for (const auto& work : peer_.lanes) lane_is_full |= !start_ranges(*work);
    } while (common_.ranges.in_use() != in_use);
    return lane_is_full;
}

void Puller::assign_ranges() {
    if (orphans_.empty() && to_assign_.empty()) return;
    std::uint64_t best = 0;
    for (const auto& work : peer_.lanes) best = std::max(best, work->lane.tier());
    double total_rate = 0;
    for (const auto& work : peer_.lanes) total_rate += work->lane.tier() == best ? work->pace.rate() : 0;

    const Pull* first = to_assign_.front();
    if (!asked_for_all_lanes_ && first && first->length > common_.settings.min_range) {
        asked_for_all_lanes_ = true;
        common_.bml.want_all_lanes(peer_.rank);
    }
    for (bool assigned = true; std::exchange(assigned, false);) {
        for (const auto& work : peer_.lanes) {
            if (orphans_.empty() && to_assign_.empty()) return;
            if (work->lane.tier() != best || !has_room(*work)) continue;
            assign_range(*work, total_rate > 0 ? work->pace.rate() / total_rate : 1);
            assigned = true;
        }
    }
}

bool Puller::has_room(const LaneWork& work) const {
    return work.range_count < most_ranges_per_lane &&
           (work.lane.cannot_fail || work.bytes_wanted < ranges_in_flight * work.pace.range());
}

// What a lost lane left undone goes first. `share` is the lane's part of the speed of all.
void Puller::assign_range(LaneWork& work, double share) {
    Range* orphan = orphans_.front();
    Pull& pull = orphan ? *orphan->pull : *to_assign_.front();
    std::uint64_t& offset = orphan ? orphan->offset : pull.unassigned;
    const std::uint64_t left = orphan ? orphan->length : pull.length - pull.unassigned;

    std::uint64_t length = std::min(left, largest_read);
    if (!work.lane.cannot_fail) {
        const std::uint64_t smallest = common_.settings.min_range;
        const auto stripe = static_cast<std::uint64_t>(share * static_cast<double>(pull.length));
        length = std::min({left, work.pace.range(), std::max(stripe, smallest_stripe_in_ranges * smallest)});
        if (left - length < smallest / 2) length = left;
    }

    Range& range = *common_.ranges.create();
    range.is_range = true;
    range.pull = &pull;
    range.offset = offset;
    range.length = range.first_length = length;
    range.may_read = work.can_read && !pull.request->buffer.layout && pull.has_key == work.lane.cannot_fail;
    if (range.may_read && pull.has_key) range.state = Range::State::to_read;
    if (!work.lane.cannot_fail) range.asked_at = common_.settings.now();
    work.ranges_to_start.push_back(range);
    work.bytes_wanted += length;
    ++work.range_count;

    offset += length;
    if (orphan) orphan->length -= length;
    if (length < left) return;
    if (orphan)
        common_.ranges.destroy(orphans_.pop_front());
    else
        to_assign_.remove(pull);
}

// False if the lane is full.
bool Puller::start_ranges(LaneWork& work) {
    while (Range* range = work.ranges_to_start.front()) {
        const bool reads = range->state == Range::State::to_read;
        const RangeHeader request{Kind::pull, range->may_read, {}, range->pull->offer, range->offset, range->length};
        const shunt_btl_result result = reads ? start_read(work, *range) : work.lane.send(&request, sizeof request);
        if (result == SHUNT_BTL_AGAIN) return false;
        if (result == SHUNT_BTL_DECLINED) continue;
        ++common_.fragments_sent;
        work.ranges_to_start.remove(*range);
        work.ranges_awaited.push_back(*range);
        range->state = reads ? Range::State::reading : Range::State::asked;
        if (reads && result == SHUNT_BTL_DONE) read_completed(work, *range);
    }
    for (; !work.releases.empty(); work.releases.pop_back()) {
        if (work.lane.send(&work.releases.back(), sizeof(RangeHeader)) == SHUNT_BTL_AGAIN) return false;
    }
    return true;
}

shunt_btl_result Puller::start_read(LaneWork& work, Range& range) {
    const Pull& pull = *range.pull;
    const shunt_btl_result result = work.lane.btl->read(
        work.lane.endpoint, pull.request->buffer.base + range.offset, range.length,
        range.in_window ? &range.key : &pull.key, range.in_window ? 0 : range.offset, static_cast<Token*>(&range));
    if (result != SHUNT_BTL_DECLINED) return result;
    if (range.in_window) work.releases.push_back({Kind::release, 0, {}, pull.offer, range.offset, range.length});
    range.state = Range::State::to_ask;
    range.may_read = range.in_window = false;
    return result;
}

void* Puller::place(const LaneWork& work, const RangeHeader& header, std::size_t length) const {
    const Range* range = find_asked(work, header);
    if (!range || length > range->length || range->pull->request->buffer.layout) return nullptr;
    return range->pull->request->buffer.base + range->offset;
}

bool Puller::data(LaneWork& work, const RangeHeader& header, const void* payload, std::size_t length) {
    Range* range = find_asked(work, header);
    if (!range || length == 0 || length > range->length || length != header.length) return false;
    const Buffer& buffer = range->pull->request->buffer;
    if (buffer.layout || payload != buffer.base + range->offset) buffer.unpack(range->offset, payload, length);
    arrived(work, *range, length);
    return true;
}

bool Puller::window(LaneWork& work, const WindowHeader& header) {
    Range* range = find_asked(work, header.range);
    if (!range || !range->may_read || range->length != header.range.length) return false;
    range->key = header.key;
    range->in_window = true;
    range->state = Range::State::to_read;
    work.ranges_awaited.remove(*range);
    work.ranges_to_start.push_back(*range);
    common_.attend(peer_);
    return true;
}

void Puller::read_completed(LaneWork& work, Range& range) {
    work.lane.bytes_received += range.length;
    // The finish releases the last window.
    if (range.in_window && range.length != range.pull->missing) {
        work.releases.push_back({Kind::release, 0, {}, range.pull->offer, range.offset, range.length});
    }
    arrived(work, range, range.length);
}

void Puller::arrived(LaneWork& work, Range& range, std::uint64_t length) {
    Pull& pull = *range.pull;
    range.offset += length;
    range.length -= length;
    pull.missing -= length;
    peer_.bulk_bytes += length;
    work.bytes_wanted -= length;
    common_.attend(peer_);
    if (range.length != 0) return;

    const Settings& settings = common_.settings;
    // A short message says more about latency than about the lane's speed.
    if (!work.lane.cannot_fail && range.first_length >= settings.min_range) {
        work.pace.record(range, settings.now(), settings.min_range, settings.max_range);
    }
    work.ranges_awaited.remove(range);
    --work.range_count;
    common_.ranges.destroy(&range);
    if (pull.missing != 0) return;
    pulls_.remove(pull);
    finish(*pull.request, pull.offer);
    common_.pulls.destroy(&pull);
}

// The lane is closed, so nothing more from it can land in a buffer, and it is safe to ask another.
void Puller::lane_closed(LaneWork& work) {
    while (Range* range = work.ranges_awaited.pop_front()) orphans_.push_back(*range);
    while (Range* range = work.ranges_to_start.pop_front()) orphans_.push_back(*range);
}

void Puller::fail() {
    while (Range* range = orphans_.pop_front()) common_.ranges.destroy(range);
    to_assign_ = {};
    while (Pull* pull = pulls_.pop_front()) {
        common_.complete(*pull->request, Status::unreachable);
        common_.pulls.destroy(pull);
    }
}

} // namespace shunt::pml::ob1
