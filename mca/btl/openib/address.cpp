#include "mca/btl/openib/address.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "framework/util/text.hpp"
#include "mca/btl/btl.h"

namespace shunt::openib {
namespace {

static_assert(sizeof(Address) <= SHUNT_BTL_MAX_ADDRESS);
static_assert(std::has_unique_object_representations_v<Datagram>, "padding would go on the wire");

constexpr std::uint32_t largest_24_bit = 0xffffff;
constexpr unsigned subnet_prefix_bits = 64;
constexpr std::uint16_t partition_number = 0x7fff; // a key without its membership

bool is_valid(const Address& address) {
    return address.version == Address::current_version && address.mailbox <= largest_24_bit &&
           address.location.network <= Network::roce_v2 && address.mtu >= IBV_MTU_256 && address.mtu <= IBV_MTU_4096;
}

bool is_valid(const Datagram& datagram) {
    return datagram.kind <= Datagram::Kind::close && is_valid(datagram.from) && datagram.credits <= UINT16_MAX &&
           datagram.terminal.queue_pair <= largest_24_bit && datagram.terminal.first_packet <= largest_24_bit;
}

template <class T>
std::optional<T> parse(const void* bytes, std::size_t length) {
    if (length != sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, bytes, length);
    return is_valid(value) ? std::optional(value) : std::nullopt;
}

bool is_ipv4(const std::uint8_t* gid) {
    constexpr std::uint8_t mapped_prefix[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    return std::memcmp(gid, mapped_prefix, sizeof mapped_prefix) == 0;
}

bool is_link_local(const std::uint8_t* gid) {
    return is_ipv4(gid) ? gid[12] == 169 && gid[13] == 254 : gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

unsigned common_prefix_bits(const Gid& one, const Gid& other) {
    for (unsigned i = 0; i < one.size(); ++i)
        if (const std::uint8_t difference = one[i] ^ other[i]) return 8 * i + std::countl_zero(difference);
    return 8 * one.size();
}

int routability(const ibv_gid_entry& entry) {
    if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return 0;
    if (is_link_local(entry.gid.raw)) return 1;
    return is_ipv4(entry.gid.raw) ? 3 : 2;
}

std::uint32_t megabits_per_lane(unsigned speed) {
    // One bit each for SDR, DDR, QDR, FDR10, FDR, EDR, HDR and NDR.
    constexpr std::uint32_t rates[] = {2'000, 4'000, 8'000, 10'000, 14'000, 25'000, 50'000, 100'000};
    return rates[speed == 0 ? 0 : std::min(std::countr_zero(speed), 7)];
}

std::uint32_t lane_count(unsigned width) {
    constexpr std::uint32_t counts[] = {1, 4, 8, 12, 2};
    return counts[width == 0 ? 0 : std::min(std::countr_zero(width), 4)];
}

} // namespace

std::optional<Address> parse_address(const void* bytes, std::size_t length) {
    return parse<Address>(bytes, length);
}

std::optional<Datagram> parse_datagram(const void* bytes, std::size_t length) {
    return parse<Datagram>(bytes, length);
}

std::uint32_t affinity(const Address& local, const Address& remote) {
    const Location &here = local.location, &there = remote.location;
    if (here.network != there.network) return 0;

    unsigned closeness = common_prefix_bits(here.gid, there.gid);
    if (here.network == Network::infiniband) {
        if (closeness < subnet_prefix_bits) return 0;
        // The rest of the GID is a serial number, which says nothing unless it is the very same port.
        if (here.gid != there.gid) closeness = subnet_prefix_bits;
    } else if (is_ipv4(here.gid.data()) != is_ipv4(there.gid.data())) {
        return 0;
    }
    // Separate fabrics often keep the same default prefix, and hosts are then usually cabled alike.
    return 1 + 2 * closeness + (local.module == remote.module ? 1 : 0);
}

const ibv_gid_entry* choose_gid(std::span<const ibv_gid_entry> table, int port, int wanted) {
    const ibv_gid_entry* best = nullptr;
    for (const ibv_gid_entry& entry : table) {
        if (static_cast<int>(entry.port_num) != port || entry.gid_index > UINT8_MAX) continue;
        if (wanted >= 0 && static_cast<int>(entry.gid_index) != wanted) continue;
        if (!best || routability(entry) > routability(*best)) best = &entry;
    }
    return best;
}

// The order of a table can differ from host to host, so beyond its first entry the lowest number is taken.
std::optional<Partition> choose_partition(std::span<const std::uint16_t> table, std::uint16_t wanted) {
    const auto standing = [](const Partition& entry) {
        return std::tuple(!is_full_member(entry.key), entry.index != 0, entry.key);
    };
    std::optional<Partition> best;
    for (std::size_t index = 0; index < table.size(); ++index) {
        const Partition entry{static_cast<std::uint16_t>(index), table[index]};
        const int number = entry.key & partition_number;
        if (number == 0 || (wanted != 0 && number != (wanted & partition_number))) continue;
        if (!best || standing(entry) < standing(*best)) best = entry;
    }
    return best;
}

std::string partition_conflict(std::uint16_t local, std::uint16_t remote) {
    if (((local ^ remote) & partition_number) != 0)
        return format("this port uses partition %#x and the peer's %#x: set btl_openib_pkey to one that both are in",
                      local, remote);
    if (is_full_member(local) || is_full_member(remote)) return {};
    return format("both ports are limited members of partition %#x: set btl_openib_pkey to one with full members",
                  local);
}

Ipv4 ipv4_of(const Location& location) {
    const Gid& gid = location.gid;
    if (location.network == Network::infiniband || !is_ipv4(gid.data())) return {};
    return {gid[12], gid[13], gid[14], gid[15]};
}

std::uint32_t speed_of(const ibv_port_attr& port) {
    return megabits_per_lane(port.active_speed) * lane_count(port.active_width);
}

std::uint32_t preference(const ibv_port_attr& port, int distance) {
    const std::uint32_t megabits = speed_of(port);
    // Distance itself comes off too, so that the nearer of two distant ports still wins.
    return megabits - megabits / 8 * std::clamp(distance, 0, 4) - std::clamp(distance, 0, 500);
}

} // namespace shunt::openib
