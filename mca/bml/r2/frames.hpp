// What two BMLs say to each other. Each frame is the header of one fragment, in the hosts' common byte order.
#pragma once

#include <array>
#include <cstdint>

namespace shunt::bml::r2 {

// Random, one per process, and published only through the launcher: who can show it belongs to the job.
using Secret = std::array<std::uint64_t, 2>;

// Raised whenever the card or a frame of the BML or the PML changes. It also reads differently in the other byte order.
constexpr std::uint32_t protocol_version = 0x53480002;

enum class Kind : std::uint8_t {
    hello = 1,       // opens a lane. Payload: the sender's card
    welcome,         // accepts it
    lost,            // the sender has closed a lane's connections
    address_request, // asks for the receiver's card. Payload, if it opens a connection: the sender's card
    address_reply,   // payload: the sender's card
    ping,            // only gives the kernel or the adapter something to acknowledge
};

// One shape serves every kind.
struct Frame {
    Kind kind;
    std::uint8_t reserved[3] = {};
    std::uint32_t version = protocol_version;
    Secret secret = {}; // the receiver's
    std::int32_t sender = 0;
    // The lane in question, by the modules at its two ends.
    std::uint16_t sender_module = 0;
    std::uint16_t receiver_module = 0;
    // Each end numbers its attempts to connect a lane, so that news of an old connection cannot harm a new one.
    // hello: this attempt, and the receiver's last that the sender has closed. welcome: the sender's last attempt, now
    // abandoned. lost: the last of each end's that the sender has closed.
    std::uint64_t sender_dial = 0;
    std::uint64_t receiver_dial = 0;
    // Names who asked: a reply repeats the request's. 0 in a reply that nobody asked for.
    std::uint64_t question = 0;
};
static_assert(sizeof(Frame) == 56);

} // namespace shunt::bml::r2
