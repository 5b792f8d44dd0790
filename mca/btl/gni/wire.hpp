// What travels between processes. The nodes of one machine share a byte order.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "mca/btl/gni/names.hpp"

namespace shunt::gni {

// Each end of a connection has an id that its process never uses again. A lookup has one too.
using Id = std::uint64_t;

enum class Subject : std::uint32_t {
    none,    // what a wildcard offers
    query,   // to a name server, with a Service as text
    answer,  // from a name server, with an Answer
    request, // opens a connection, with an Offer
    accept,  // answers a request, with an Offer
    closed,  // ends or refuses a connection, with the reason as text
    wake     // to a name server, from its own process
};

// A datagram. Any of them may be lost or repeated.
struct Note {
    static constexpr std::uint32_t current_version = 0x53484701;

    std::uint32_t version = current_version;
    Subject subject = Subject::none;
    Id recipient = 0, sender = 0;
    std::array<char, Service::max_length + 1> body{};

    template <class Body>
    Note& with(const Body& value) {
        static_assert(sizeof value <= sizeof body && std::has_unique_object_representations_v<Body>);
        std::memcpy(body.data(), &value, sizeof value);
        return *this;
    }

    template <class Body>
    Body as() const {
        Body value;
        std::memcpy(static_cast<void*>(&value), body.data(), sizeof value);
        return value;
    }

    Note& with_text(std::string_view value) {
        value.copy(body.data(), body.size() - 1);
        return *this;
    }

    std::string text() const { return {body.begin(), std::find(body.begin(), body.end(), '\0')}; }

    bool operator==(const Note&) const = default;
};

enum class Verdict : std::uint32_t {
    found,
    not_recorded, // the rank has not opened the BTL yet, or is not on this node
    gone,         // it was recorded, and has ended
    other_job,
    malformed
};

struct Answer {
    Verdict verdict;
    EndpointName name;
};

// One side's mailbox, for the other to write to.
struct Offer {
    std::uint64_t job; // the digest of its name
    std::uint64_t region, handle[2];
    std::uint64_t status; // the address of a MailboxStatus in the region
    std::uint32_t offset, size;
    std::uint32_t credits, max_message;
    std::int32_t to_rank, from_rank;
};

// Lies beside each mailbox, where the peer's NIC can read it even while this process does not run.
struct MailboxStatus {
    Id connection;          // 0 once it is closed
    std::uint64_t consumed; // messages
};

// Starts each SMSG message, since uGNI hands over no length.
struct Envelope {
    Id recipient;
    std::uint32_t sequence;
    std::uint16_t header_length, payload_length;
};

} // namespace shunt::gni
