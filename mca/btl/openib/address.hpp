// What goes on the wire besides fragments, and the choices that follow from it. Nothing here touches a device.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace shunt::openib {

using Gid = std::array<std::uint8_t, 16>;

enum class Network : std::uint8_t { infiniband, roce_v1, roce_v2 };

// Where a port is on its fabric.
struct Location {
    Gid gid{};
    std::uint16_t lid = 0; // InfiniBand only
    Network network = Network::infiniband;
    std::uint8_t needs_global_route = 0;

    bool operator==(const Location&) const = default;
};

// One process's presence on one port.
struct Address {
    static constexpr std::uint32_t current_version = 0x53'49'42'01;

    std::uint32_t version = current_version;
    std::uint32_t mailbox = 0; // the number of its datagram queue pair
    std::uint64_t nonce = 0;   // known only within the job: queue pair numbers pass from one process to the next
    Location location;
    std::uint8_t mtu = IBV_MTU_256;
    std::uint8_t reads_served = 0; // how many RDMA reads one queue pair can answer at a time
    std::uint8_t module = 0;
    std::uint8_t reserved = 0;
};

// One end of a reliable connection.
struct Terminal {
    std::uint64_t id = 0; // never reused, unlike the queue pair's number
    std::uint32_t queue_pair = 0;
    std::uint32_t first_packet = 0;
};

// Any datagram may be lost, repeated or late.
struct Datagram {
    enum class Kind : std::uint32_t { request, reply, close };

    Kind kind = Kind::request;
    std::uint32_t credits = 0; // fragments that the addressee may send at first
    std::uint64_t to_nonce = 0;
    std::uint64_t to_id = 0; // 0 until the sender has had a reply
    Address from;
    Terminal terminal;
};

std::optional<Address> parse_address(const void* bytes, std::size_t length);
std::optional<Datagram> parse_datagram(const void* bytes, std::size_t length);

// 0 if `local` cannot reach `remote`; otherwise higher the likelier it is that the two are on one rail.
std::uint32_t affinity(const Address& local, const Address& remote);

// The entry to use among those of `port`, or null. `wanted` is an index, or -1 for the most widely routable.
const ibv_gid_entry* choose_gid(std::span<const ibv_gid_entry> table, int port, int wanted);

// A port's speed in Mbit/s, less an eighth for each of the first four steps between the device and this rank's cores.
std::uint32_t preference(const ibv_port_attr& port, int distance);

} // namespace shunt::openib
