// What goes on the wire besides fragments, and the choices that follow from it. Nothing here touches a device.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace shunt::openib {

using Gid = std::array<std::uint8_t, 16>;
using Ipv4 = std::array<std::uint8_t, 4>;

enum class Network : std::uint8_t { infiniband, roce_v1, roce_v2 };

// Where a port is on its fabric.
struct Location {
    Gid gid{};
    std::uint16_t lid = 0; // InfiniBand only
    Network network = Network::infiniband;
    std::uint8_t needs_global_route = 0;

    bool operator==(const Location&) const = default;
};

// An entry of a port's table of partition keys. RoCE has only this one.
struct Partition {
    std::uint16_t index = 0, key = 0xffff;

    bool operator==(const Partition&) const = default;
};

// A process's SideChannel, in network byte order. All zero if it has none.
struct SideAddress {
    std::array<Ipv4, 3> hosts{}; // 0 where there is none
    std::uint16_t port = 0;
};

// One process's presence on one port.
struct Address {
    static constexpr std::uint32_t current_version = 0x53'49'42'02;

    std::uint32_t version = current_version;
    std::uint32_t mailbox = 0; // the number of its datagram queue pair
    std::uint64_t nonce = 0;   // known only within the job: queue pair numbers pass from one process to the next
    Location location;
    std::uint8_t mtu = IBV_MTU_256;
    std::uint8_t reads_served = 0; // how many RDMA reads one queue pair can answer at a time
    std::uint8_t module = 0;
    std::uint8_t reserved = 0;
    SideAddress side;
    std::uint16_t partition_key = Partition{}.key;
};

// One end of a reliable connection.
struct Terminal {
    std::uint64_t id = 0; // never reused, unlike the queue pair's number
    std::uint32_t queue_pair = 0;
    std::uint32_t first_packet = 0;
};

// Any datagram may be lost, repeated or late.
struct Datagram {
    enum class Kind : std::uint32_t { request, reply, wait, close }; // wait: the reply is being prepared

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

// The top bit of a partition key. Two limited members of a partition cannot talk to each other.
constexpr bool is_full_member(std::uint16_t key) {
    return (key & 0x8000) != 0;
}

// The entry to use among a port's keys, if there is one. `wanted` names a partition, or is 0 to leave that open.
std::optional<Partition> choose_partition(std::span<const std::uint16_t> table, std::uint16_t wanted);
// Why ports with these keys cannot talk, or "" if they can.
std::string partition_conflict(std::uint16_t local, std::uint16_t remote);

// The address that a RoCE port's GID stands for, or 0.
Ipv4 ipv4_of(const Location& location);

constexpr std::uint32_t bytes_of_mtu(unsigned code) {
    return 128U << code;
}

// In Mbit/s.
std::uint32_t speed_of(const ibv_port_attr& port);
// A port's speed, less an eighth for each of the first four steps between the device and this rank's cores.
std::uint32_t preference(const ibv_port_attr& port, int distance);

} // namespace shunt::openib
