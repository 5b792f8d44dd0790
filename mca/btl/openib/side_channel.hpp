// A UDP socket for connection requests that the fabric cannot deliver. A device that is opened again has a new mailbox,
// and if that happens at both ends, neither knows the other's. A request that comes this way tells the new address of
// its sender, so the reply, and all that follows, takes the fabric again.
#pragma once

#include <optional>

#include "framework/util/descriptor.hpp"
#include "mca/btl/openib/address.hpp"

namespace shunt::openib {

class SideChannel {
public:
    // Throws VerbsError.
    SideChannel();

    int wait_fd() const { return socket_.get(); }
    const SideAddress& address() const { return address_; }

    // To each address at which the peer's host may be. As on the fabric, it may be lost.
    void send(const Address& to, const Datagram& datagram) const;
    // The next well-formed datagram, whomever it is meant for.
    std::optional<Datagram> receive() const;

private:
    Descriptor socket_;
    SideAddress address_;
};

} // namespace shunt::openib
