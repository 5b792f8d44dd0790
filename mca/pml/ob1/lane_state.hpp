// What the PML keeps for a lane until it is released: its pings, and the ranges of long messages that it carries either
// way.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "framework/util/intrusive_list.hpp"
#include "mca/bml/bml.hpp"
#include "mca/pml/ob1/range_sizer.hpp"
#include "mca/pml/ob1/staging.hpp"
#include "mca/pml/ob1/wire.hpp"
#include "mca/pml/pml.hpp"

namespace shunt::pml::ob1 {

struct Peer;
struct Pull;

// What a BTL hands back in `completed`.
struct Token {
    bool is_range;
};

// The receiver's record of a range that it wants.
struct Range : Token {
    enum class State : std::uint8_t { to_ask, asked, to_read, reading };

    State state = State::to_ask;
    bool may_read = false;
    bool has_own_key = false; // `key` is for this range alone, and must be released
    Pull* pull = nullptr;
    std::uint64_t offset = 0; // of what is still missing
    std::uint64_t length = 0;
    std::uint64_t first_length = 0;
    Nanos asked_at = 0;
    shunt_btl_key key;
    ListLink<Range> link;
};

// The sender's record of a range that it was asked for.
struct ServedRange : Token {
    bool may_expose = false;
    bool exposed = false;
    bool in_queue = true;
    std::uint32_t borrowed = 0; // fragments that the BTL has yet to finish with
    std::uint64_t offer = 0;
    std::uint64_t offset = 0; // of what is still to send
    std::uint64_t length = 0;
    void* exposure = nullptr;
    shunt_btl_key key;
    ListLink<ServedRange> link;
};

// The StallDetector's view of one lane. A lane has at most one ping outstanding each way, and its pings die with it.
struct Liveness {
    Nanos pinged_at = never;
    bool ping_is_unsent = false;
    bool owes_pong = false;
    std::uint64_t ping_follows = 0; // on a mirror, the offset up to which the stream goes first
    bool has_backlog = false;       // and whether that is a lot

    std::uint64_t received_seen = 0;
    std::int64_t carried_seen = 0; // as of the ping, or since
    bool has_moved = false;        // likewise
    Nanos quiet_since = never;     // never while it has nothing to deliver
    bool is_overdue = false;       // it is in use, and its ping is late
    Nanos verdict_at = never;      // it has stalled if another lane answers a ping of this time or later
};

struct LaneState {
    LaneState(Peer& owner, bml::Lane& used, std::uint64_t first_range)
        : peer(owner),
          lane(used),
          can_read(SHUNT_BTL_HAS(used.btl, read)),
          sent_before(used.has_checksum() ? used.bytes_sent : 0),
          sizer(first_range) {}

    static LaneState& of(const bml::Lane& lane) { return *static_cast<LaneState*>(lane.client_state); }

    // Whether the BTL may work on the request's own memory, with no copy in between.
    bool can_use_in_place(const Request& request) const {
        return !request.buffer.layout && !(request.buffer_is_live && lane.has_checksum());
    }

    // One damaged packet spoils its whole fragment, so on a bad link no long fragment may ever arrive. A lane that has
    // been reopened therefore starts with the shortest, and they grow with what it has sent since.
    std::uint64_t payload_limit() const {
        constexpr std::uint64_t fragments_per_doubling = 8;
        if (sent_before == 0) return lane.max_payload;
        const std::uint64_t earned = std::bit_floor((lane.bytes_sent - sent_before) / fragments_per_doubling);
        return std::clamp<std::uint64_t>(earned, SHUNT_BTL_MIN_PAYLOAD, lane.max_payload);
    }

    Peer& peer;
    bml::Lane& lane;
    bool can_read;
    std::uint64_t sent_before; // on the lane's earlier connections, if it has a checksum
    Liveness liveness;

    IntrusiveList<Range, &Range::link> ranges_to_start;
    IntrusiveList<Range, &Range::link> ranges_awaited;
    std::uint64_t bytes_wanted = 0; // by the ranges of both lists
    unsigned range_count = 0;
    std::vector<RangeHeader> releases;
    RangeSizer sizer;
    unsigned ranges_that_dragged = 0; // in a row
    Nanos withheld_until = 0;         // if not 0, it is given no range before then
    bool drag_is_news = false;

    IntrusiveList<ServedRange, &ServedRange::link> to_serve;
    IntrusiveList<ServedRange, &ServedRange::link> served; // sent or exposed, but the memory is still in use
    Staging staging;
};

} // namespace shunt::pml::ob1
