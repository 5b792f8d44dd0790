// The messages by which the ofi BTL makes connections of a provider's reliable datagrams.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shunt::btl::ofi {

// Names one end of one connection. The low bits are its place in a table, and the rest are not used again.
using ConnectionId = std::uint64_t;

// Counts a connection's messages in one direction, and wraps round.
using Sequence = std::uint16_t;

constexpr int distance(Sequence from, Sequence to) {
    return static_cast<std::int16_t>(to - from);
}

constexpr std::uint16_t least_window = 4, largest_window = 4096;

enum class Kind : std::uint8_t {
    // These are numbered, and are acted on in that order. Only a fragment must wait for the window.
    fragment,     // the host's header and payload
    accept,       // a Greeting: the answer to `connect`
    read_address, // a Greeting: where the sender's exposed memory is read from now on
    close,        // the sender has closed its end
    // These are not.
    connect,     // a Greeting, for no connection yet
    acknowledge, // nothing but the Header
    probe,       // a Greeting: asks for `probe_reply`, or for `reset`
    probe_reply, // its `sequence` is that of the probe
    reset        // the sender knows no such connection
};

constexpr bool is_numbered(Kind kind) {
    return kind <= Kind::close;
}

//  0            8          10             12       14     15              16
//  | connection | sequence | acknowledged | window | kind | header_length | the host's header | its payload |
struct Header {
    ConnectionId connection; // the receiver's
    Sequence sequence;
    Sequence acknowledged; // the sender has acted on all messages before this one,
    std::uint16_t window;  // and takes this many from there on
    Kind kind;
    std::uint8_t header_length;
};
static_assert(sizeof(Header) == 16);

//  16       24
//  | number | the name of a libfabric endpoint, to the message's end |
struct Greeting {
    std::uint64_t number; // the sender's ConnectionId, or in `read_address` the generation
};

// The words of a shunt_btl_key.
enum KeyWord : std::size_t { key_address, key_region, key_generation };

} // namespace shunt::btl::ofi
