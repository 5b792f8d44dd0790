#include "mca/btl/ofi/address.hpp"

#include <sys/stat.h>

#include <cstring>

namespace shunt::btl::ofi {
namespace {

constexpr std::size_t name_offset = SHUNT_BTL_MAX_ADDRESS - Address::longest_name;

enum Reach : std::uint32_t { unreachable, routed, same_network, same_network_and_name };

// FNV-1a, which unlike std::hash is the same in every build.
std::uint32_t hash_of(std::string_view text) {
    std::uint32_t hash = 2166136261;
    for (const unsigned char byte : text) hash = (hash ^ byte) * 16777619;
    return hash;
}

// Each network namespace has a loopback interface of its own.
std::string protocol_of(const Device& device) {
    const fi_info& info = *device.info;
    struct stat network {};
    if (device.is_loopback()) stat("/proc/thread-self/ns/net", &network);
    return format("%s %u %u %ju", info.fabric_attr->prov_name, info.ep_attr->protocol, info.addr_format,
                  static_cast<std::uintmax_t>(network.st_ino));
}

} // namespace

Address::Address(const Device& device, std::string endpoint_name)
    : protocol(hash_of(protocol_of(device))), domain(hash_of(device.name)), name(std::move(endpoint_name)) {
    if (name.size() > longest_name) {
        throw Error(Status::failed, format("the provider's addresses have %zu bytes, and Shunt carries at most %zu",
                                           name.size(), longest_name));
    }
}

std::optional<Address> Address::parse(const shunt_btl_peer& peer) {
    if (peer.address_length <= name_offset) return {};
    const auto* bytes = static_cast<const char*>(peer.address);
    Address address;
    std::memcpy(&address.protocol, bytes, sizeof address.protocol);
    std::memcpy(&address.domain, bytes + sizeof address.protocol, sizeof address.domain);
    address.name.assign(bytes + name_offset, peer.address_length - name_offset);
    return address;
}

std::size_t Address::write(void* out) const {
    auto* bytes = static_cast<char*>(out);
    std::memcpy(bytes, &protocol, sizeof protocol);
    std::memcpy(bytes + sizeof protocol, &domain, sizeof domain);
    return name_offset + name.copy(bytes + name_offset, name.size());
}

std::uint32_t rate_reach(const Device& device, const Address& ours, const shunt_btl_peer& peer) {
    const std::optional<Address> theirs = Address::parse(peer);
    if (!theirs || theirs->protocol != ours.protocol) return unreachable;
    const Reach near = theirs->domain == ours.domain ? same_network_and_name : same_network;
    if (!device.interface) return near;

    const Interface& interface = *device.interface;
    const std::optional<SocketAddress> ip = SocketAddress::parse(theirs->name);
    if (!ip) return unreachable;
    // An address that two hosts both have, such as a container bridge's, leads back here.
    if (ip->has_same_ip(interface.address)) return peer.same_host ? near : unreachable;
    if (interface.address.shares_subnet(*ip, interface.mask)) return near;
    return interface.address.is_source_for(*ip) ? routed : unreachable;
}

} // namespace shunt::btl::ofi
