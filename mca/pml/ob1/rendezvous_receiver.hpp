#pragma once

#include <cstddef>
#include <cstdint>

#include "mca/pml/ob1/lane_state.hpp"
#include "mca/pml/pml.hpp"

namespace shunt::pml::ob1 {

struct PeerContext;

// A matched long message.
struct Pull {
    Request* request;
    std::uint64_t offer;
    std::uint64_t length;
    std::uint64_t unassigned; // offset of the first byte that no range covers
    std::uint64_t missing;
    bool has_key;
    shunt_btl_key key;
    ListLink<Pull> in_progress, to_assign;
};

// Fetches long messages in ranges from all of the best lanes, and asks again for what a lost lane did not bring.
class RendezvousReceiver {
public:
    RendezvousReceiver(PeerContext& context, Peer& peer) : context_(context), peer_(peer) {}

    void start(Request& request, const Announcement& announcement, const std::byte* extra);

    void* place(const LaneState& state, const RangeHeader& header, std::size_t length) const;
    bool data(LaneState& state, const RangeHeader& header, const void* payload, std::size_t length);
    bool exposed(LaneState& state, const ExposureHeader& header);
    void read_completed(LaneState& state, Range& range);
    void lane_released(LaneState& state);
    // Has each lane closed that holds ranges though a fitter one is up.
    void leave_sick_lanes();
    bool pump();

    const IntrusiveList<Pull, &Pull::in_progress>& pulls() const { return pulls_; }
    void fail();

private:
    void assign_ranges();
    bool any_takes_ranges(std::uint64_t tier);
    void judge_pace(LaneState& state, Nanos now);
    bool has_room(const LaneState& state) const;
    void assign_range(LaneState& state, double share);
    bool start_ranges(LaneState& state);
    shunt_btl_result start_read(LaneState& state, Range& range);
    void arrived(LaneState& state, Range& range, std::uint64_t length);
    void finish(Request& request, std::uint64_t offer);

    PeerContext& context_;
    Peer& peer_;
    IntrusiveList<Pull, &Pull::in_progress> pulls_;
    IntrusiveList<Pull, &Pull::to_assign> to_assign_;
    IntrusiveList<Range, &Range::link> to_reassign_; // from lost lanes
    bool asked_for_all_lanes_ = false;
};

} // namespace shunt::pml::ob1
