#pragma once

#include <string>

#include "mca/bml/bml.hpp"
#include "mca/bml/r2/switchboard.hpp"

namespace shunt::bml::r2 {

// A pair of modules, ours and a peer's, that could carry a lane, with all that is remembered between its connections.
struct Path : Lane {
    const Module* local = nullptr;
    std::string name; // the local module's, and the peer's device if that is called otherwise: "tcp:eth0->eth1"
    std::uint16_t local_number = 0;
    std::uint16_t remote_number = 0;
    std::uint32_t preference = 0;
    bool last_resort = true; // a spare, or a way that only the peer has found
    bool banned = false;     // a peer has either lanes that can fail or one that cannot, and this is of the other sort

    // The handshake. See Frame for the numbering of attempts.
    Connection* connection = nullptr;
    Connection* rival = nullptr;
    Connection* far_end = nullptr; // of `connection`, if the peer is this rank
    std::uint64_t our_dials = 0;
    std::uint64_t their_dials = 0; // the peer's attempts up to this one are accepted or abandoned
    std::uint64_t our_closed = 0;  // the last connections that we have closed, by who dialled them
    std::uint64_t their_closed = 0;
    bool peer_may_think_it_up = false;
    std::uint64_t question = 0; // an address request that is out on its behalf
    bool address_is_fresh = false;

    // Health.
    bool ever_up = false;
    bool failed = false; // lost, or would not connect, and not up since
    std::string cause;
    Nanos refused_since = never;
    Nanos up_since = 0;
    Nanos holdoff = 0;
    Nanos next_probe = 0;  // while another lane works
    Nanos next_redial = 0; // while none does
    Nanos next_nudge = 0;

    // For the journal.
    Nanos lost_at = never;
    bool absence_is_news = false; // it has never been up
    bool loss_is_news = false;
    bool loss_was_told = false;
    std::uint64_t failovers = 0;
    std::uint64_t failbacks = 0;
    Nanos time_down = 0;

    bool is_up() const { return connection && connection->lane; }
};

} // namespace shunt::bml::r2
