#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "mca/pml/ob1/lane_state.hpp"
#include "mca/pml/pml.hpp"

namespace shunt::pml::ob1 {

struct PeerContext;

// Holds announced messages, and serves the ranges that the peer asks for, straight from the user's buffer.
class RendezvousSender {
public:
    RendezvousSender(PeerContext& context, Peer& peer) : context_(context), peer_(peer) {}

    // Returns the offer's id, which is never used again.
    std::uint64_t offer(Request& request);
    // Lets the peer read the whole message without asking, on a lane that cannot fail.
    bool expose_whole(std::uint64_t id, bml::Lane& lane, shunt_btl_key& key);
    // Asks the peer to drop the announcement. It answers with `finish`, `cancelled` or `claimed`.
    void cancel(const Request& request);
    void cancel_interrupted();

    bool pull(LaneState& state, const RangeHeader& header);
    void release(LaneState& state, const RangeHeader& header);
    bool finished(std::uint64_t id, Status status);
    bool claimed(std::uint64_t id);
    void send_completed(LaneState& state, ServedRange& range);
    void lane_released(LaneState& state);
    bool pump();

    bool is_idle() const { return free_slots_.size() + retired_slots_ == offers_.size(); }
    template <class Visit>
    void for_each_request(Visit visit) const {
        for (const Offer& offer : offers_) {
            if (offer.request) visit(*offer.request);
        }
    }
    void fail();

private:
    // Stands in for a send that had to complete before its message was fetched.
    struct Copy {
        Request request;
        std::unique_ptr<std::byte[]> bytes;
    };
    // An id is a slot's number and its generation.
    struct Offer {
        Request* request = nullptr;
        std::uint32_t generation = 0;
        std::uint32_t served_ranges = 0;
        std::uint64_t furthest_asked = 0;
        bool finished = false;
        Status status = Status::ok;
        bool cancelling = false;
        bool pulled = false; // if it is exposed too, its bytes are already counted
        bml::Lane* exposed_on = nullptr;
        void* exposure = nullptr;
        std::unique_ptr<Copy> copy;
    };

    Offer* find(std::uint64_t id);
    bool serve(LaneState& state, ServedRange& range);
    bool stream(LaneState& state, ServedRange& range, const Request& request);
    void dequeue(LaneState& state, ServedRange& range);
    void withdraw(LaneState& state, ServedRange& range);
    void end_range(LaneState& state, ServedRange& range);
    void purge(std::uint64_t id);
    void withdraw_whole(Offer& offer);
    void switch_to_copy(std::uint64_t id);
    void complete_if_unused(Offer& offer);
    void close(Offer& offer, Status status);

    PeerContext& context_;
    Peer& peer_;
    std::vector<Offer> offers_;
    std::vector<std::uint32_t> free_slots_;
    std::size_t retired_slots_ = 0;
    std::vector<std::uint64_t> to_purge_;
    std::vector<std::uint64_t> to_copy_;
    bool has_releases_ = false;
};

} // namespace shunt::pml::ob1
