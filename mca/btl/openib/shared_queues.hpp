// What all the connections of one port share: a completion queue, a receive queue and the eager buffers. The buffers
// follow the load, up to limits that do not depend on the number of peers. Every work request holds a receive buffer or
// a Work until its completion is polled, and the completion queue has room for them all, so that no load can overrun
// it.
#pragma once

#include <array>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "framework/util/intrusive_list.hpp"
#include "mca/btl/openib/buffer_pools.hpp"
#include "mca/btl/openib/credits.hpp"

namespace shunt::openib {

class Endpoint;

// A request on some connection's send queue.
struct Work {
    Endpoint* owner = nullptr;
    Buffer buffer;            // for a fragment that is not inline
    Registration destination; // for a read
    void* token = nullptr;    // for a read
    ListLink<Work> link;
};

// Fragments of one connection that are to be posted with one call, and so with one doorbell.
struct SendChain {
    static constexpr std::size_t longest = 8;

    std::array<ibv_send_wr, longest> requests{};
    std::array<ibv_sge, longest> parts{};
    std::size_t length = 0;
};

// It is made and destroyed on the control thread, and used by the engine in between.
class SharedQueues : public std::enable_shared_from_this<SharedQueues> {
public:
    static constexpr int batch = ReceivePool::largest_batch;

    struct Sizes {
        std::uint32_t receive_buffers, send_buffers, buffer_size;

        // What a port starts with.
        static Sizes smallest(const Settings& settings);
        // As large as the settings, the device and the memlock limit allow.
        static Sizes largest(const Adapter& adapter, const Environment& environment);
        std::uint32_t completions() const;
        std::uint64_t bytes() const { return std::uint64_t{receive_buffers + send_buffers} * buffer_size; }
    };

    // Throws VerbsError.
    SharedQueues(std::shared_ptr<const Adapter> adapter, const Sizes& limits);

    const Adapter& adapter() const { return *adapter_; }
    ibv_cq* completion_queue() const { return completions_.get(); }
    ibv_srq* receive_queue() const { return receives_.get(); }
    const Sizes& limits() const { return limits_; }
    CreditPool& credits() { return credits_; }
    SendChain& chain() { return chain_; }
    // Once true, this stays so: the queues can only be destroyed.
    bool broken() const { return broken_; }
    void mark_broken() { broken_ = true; }

    // The next completions, valid until the next call of either function.
    std::span<const ibv_wc> poll() {
        if (!has_completions()) return {};
        return {polled_.data(), static_cast<std::size_t>(std::exchange(polled_count_, 0))};
    }
    bool has_completions() {
        if (polled_count_ == 0 && !broken_) polled_count_ = set_aside_.empty() ? poll_device(polled_) : take_aside();
        return polled_count_ > 0;
    }
    void request_notification();
    // For a caller that may make no upcalls. It empties the completion queue, and keeps what was in it for poll().
    bool has_finished(const Work& work);

    // A failed completion has no opcode, so its id tells.
    static bool is_receive(const ibv_wc& completion) { return ReceivePool::is_receive(completion); }
    static Work& work_of(const ibv_wc& completion) { return *reinterpret_cast<Work*>(completion.wr_id); }
    const std::byte* fragment_of(const ibv_wc& completion) const { return receive_pool_.fragment_of(completion); }
    void repost(std::span<const ibv_wc> completions) {
        if (!receive_pool_.repost(receives_.get(), completions)) broken_ = true;
    }

    // Null if none is free.
    Work* take_work(Endpoint& owner, bool with_buffer);
    void release(Work& work);
    // An unsignalled request keeps its Work for as long as its connection is quiet, so none may be posted now.
    bool scarce() const { return 2 * free_work_.size() < work_.size() || send_pool_.is_scarce(); }

    // For after a new peer or a wider window. The buffers are posted before any later job's continuation runs.
    void grow_for_credits();
    // Gives up the buffers that have not been needed since the last call.
    void shrink();
    bool may_shrink() const;
    bool has_extra_send_buffers() const { return send_pool_.has_grown(); }
    // Retired receive buffers come back only when a message lands in them. Returns how many fillers to ask a peer for.
    std::uint32_t order_fillers();
    bool needs_fillers() const { return receive_pool_.awaited() != 0 && fillers_left_ != 0; }

private:
    int poll_device(std::span<ibv_wc, batch> into) {
        const int count = ibv_poll_cq(completions_.get(), batch, into.data());
        if (count < 0) broken_ = true;
        return std::max(count, 0);
    }
    int take_aside();
    void grow_for_sends();
    void order_chunk(std::uint32_t count, std::uint32_t SharedQueues::*on_order, void (SharedQueues::*add)(Chunk));
    void add_for_sending(Chunk chunk) { send_pool_.add(std::move(chunk)); }
    void add_for_receiving(Chunk chunk);

    std::shared_ptr<const Adapter> adapter_;
    Sizes limits_;
    CreditPool credits_;
    SendPool send_pool_;
    ReceivePool receive_pool_;
    std::vector<Work> work_;
    std::vector<Work*> free_work_;
    Owned<ibv_cq> completions_;
    Owned<ibv_srq> receives_;
    std::array<ibv_wc, batch> polled_{};
    int polled_count_ = 0;
    bool broken_ = false;
    std::deque<ibv_wc> set_aside_;
    SendChain chain_;

    std::uint32_t sends_on_order_ = 0, receives_on_order_ = 0; // buffers that the control thread is pinning
    bool cannot_grow_ = false;                                 // until the next shrink()
    std::uint32_t fillers_left_ = 0; // bounded, since a failed connection can take a buffer with it
};

} // namespace shunt::openib
