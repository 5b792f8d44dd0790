// A port's datagram queue pair, over which connections are made and closed. Its number is part of the published
// address, so it has completion queues of its own and survives whatever befalls the connections.
#pragma once

#include <optional>

#include "mca/btl/openib/routes.hpp"

namespace shunt::openib {

// Its functions throw VerbsError.
class Mailbox {
public:
    Mailbox(const Adapter& adapter, const Link& link);

    std::uint32_t number() const { return pair_->qp_num; }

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
    // Brings the queue pair back from an error, under the same number. Datagrams on their way are lost.
    void restart();
    void post_receive(std::uint64_t slot);
    void reap_sends();

    const Adapter& adapter_;
    Link link_;
    PinnedBuffers slots_;
    Routes routes_;
    Owned<ibv_cq> sent_, received_;
    Owned<ibv_qp> pair_;
    std::uint64_t sends_posted_ = 0, sends_finished_ = 0;
};

} // namespace shunt::openib
