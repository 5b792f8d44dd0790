// A port's datagram queue pair, over which connections are made and closed. Its number is part of the published
// address, so it has completion queues of its own and survives whatever befalls the connections.
#pragma once

#include <optional>

#include "mca/btl/openib/routes.hpp"

namespace shunt::openib {

// It is made and destroyed on the control thread. Its functions throw VerbsError.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
public:
    Mailbox(std::shared_ptr<const Adapter> adapter, const Link& link);

    std::uint32_t number() const { return pair_->qp_num; }
    bool has_queue(const void* queue) const { return queue == sent_.get() || queue == received_.get(); }

    void move_to(const Link& link);
    // The next datagram looks for its route anew.
    void forget_route(const Address& to) { routes_.forget(link_, to.location); }
    void forget_routes() { routes_.forget_all(); }

    // With no room, or no route yet, the datagram is dropped, as the fabric might have dropped it.
    void send(const Address& to, const Datagram& datagram);
    // The next well-formed datagram, whomever it is meant for.
    std::optional<Datagram> receive();
    // The next datagram to arrive will make the adapter's completion_fd() readable. False if the device refuses.
    bool request_notification() { return ibv_req_notify_cq(received_.get(), 0) == 0; }

private:
    // Has the queue pair brought back from an error, under the same number. Datagrams are lost meanwhile.
    void restart();
    void reset_queue_pair(std::uint16_t partition_index);
    void post_receive(std::uint64_t slot);
    void reap_sends();

    std::shared_ptr<const Adapter> adapter_;
    Link link_;
    PinnedBuffers slots_;
    Routes routes_;
    Owned<ibv_cq> sent_, received_;
    Owned<ibv_qp> pair_;
    std::uint64_t sends_posted_ = 0, sends_finished_ = 0;
    int restarts_pending_ = 0;   // while there are any, the queues are the control thread's
    std::exception_ptr failure_; // of a restart, for receive() to throw
};

} // namespace shunt::openib
