// Everything under way with one peer: a stream each way, long messages each way, and the watch on its lanes.
//
// The parts follow one rule. A method that hears of a fragment, a completion or a lane runs inside a BTL's upcall, so
// it only takes note and calls PeerContext::schedule_pump(). The pump() methods do the sending afterwards. Each returns
// true if a full lane left it with more to do.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "mca/pml/ob1/inbound.hpp"
#include "mca/pml/ob1/outbound.hpp"
#include "mca/pml/ob1/rendezvous_receiver.hpp"
#include "mca/pml/ob1/rendezvous_sender.hpp"
#include "mca/pml/ob1/stall_detector.hpp"

namespace shunt::pml::ob1 {

struct Peer {
    Peer(PeerContext& context, int peer)
        : index(peer),
          out(context, *this),
          in(context, *this),
          receiver(context, *this),
          sender(context, *this),
          detector(context, *this) {}

    bool is_lost() const { return !loss.empty(); }
    // Whether a request other than an unmatched receive waits for it.
    bool has_requests() const {
        return !out.waiting().empty() || !sender.is_idle() || !receiver.pulls().empty() || in.receiving();
    }
    // Whether any data has moved, either way, since the last call.
    bool has_advanced() {
        const std::uint64_t moved = out.acknowledged_bytes() + in.received() + bulk_bytes;
        return std::exchange(moved_when_last_asked, moved) != moved;
    }

    int index; // in the process table
    Outbound out;
    Inbound in;
    RendezvousReceiver receiver;
    RendezvousSender sender;
    StallDetector detector;
    std::vector<std::unique_ptr<LaneState>> lanes;        // those that are up
    std::vector<std::unique_ptr<LaneState>> closed_lanes; // whose BTLs may still be at work on their ranges
    bool lanes_changed = false;
    bool throttling = false; // we have told it to announce everything

    std::string loss;                         // why it was given up, if it was
    Status loss_status = Status::unreachable; // of the requests that fail for that
    Nanos next_outage_check = 0;
    std::uint64_t bulk_bytes = 0; // both ways
    std::uint64_t moved_when_last_asked = 0;

    ListLink<Peer> pump_link;
    bool pump_is_scheduled = false;
    ListLink<Peer> detector_link;
};

} // namespace shunt::pml::ob1
