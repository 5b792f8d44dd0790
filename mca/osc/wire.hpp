// The messages of one-sided communication. They travel on the PML, which delivers each once and in order whatever
// happens to the lanes, so a target simply does what it is asked as the requests come.
#pragma once

#include <cstdint>

#include "mca/osc/memory.hpp"

namespace shunt::osc {

// Sources in both are ranks in the window.
struct Contexts {
    std::uint64_t requests; // to a target
    std::uint64_t replies;  // to an origin
};

constexpr int request_tag = 0;   // a Header and what follows it
constexpr int payload_tag = 1;   // the data of a long put
constexpr int completed_tag = 2; // an access epoch is over, and its accesses have taken effect
constexpr int posted_tag = 0;    // in `replies`: an exposure epoch has begun. Other replies have the tag asked for.

enum class Verb : std::uint8_t {
    describe,   // bytes [first, first + length) of a serialised layout of `bytes`, for the accesses that follow
    put,        // with its data
    long_put,   // its data is a message of its own, received straight into the window
    get,        // the reply is the data
    accumulate, // with its operand; the reply, if asked for, is the old data
    swap,       // with the desired and the expected value; the reply is the old one
    lock_shared,
    lock_exclusive,
    lock_for_all, // shared, and does not queue behind exclusive requests
    // These take effect once the origin's earlier accesses have.
    flush,
    unlock,
};

// An access that is refused gets an empty reply. The reply to a lock, flush or unlock is a Verdict.
struct Header {
    Verb verb;
    Update update = {};
    std::int32_t reply_tag = 0; // 0 if no reply is wanted
    std::int64_t offset = 0;    // these three are a Region
    std::uint64_t bytes = 0;
    std::uint64_t described = 0;
    std::uint64_t first = 0; // the packed bytes of it that this request is about
    std::uint64_t length = 0;
};
static_assert(sizeof(Header) == 48);

struct Packet {
    Header header;
    std::byte data[chunk_bytes];
};

// On the origin's requests since the last one.
enum class Verdict : std::uint8_t { accepted, refused };

} // namespace shunt::osc
