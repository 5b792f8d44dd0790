#include "mca/btl/openib/side_channel.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <bit>
#include <memory>
#include <set>

#include "mca/btl/openib/verbs.hpp"

namespace shunt::openib {
namespace {

constexpr int most_malformed_in_a_row = 64;

// The first few, which are those of the hardware: bridges and tunnels are made later.
decltype(SideAddress::hosts) host_addresses() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) check(errno, "list the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
    decltype(SideAddress::hosts) hosts{};
    std::size_t count = 0;
    for (const ifaddrs* each = first; each && count < hosts.size(); each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET) continue;
        if ((each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING) continue;
        hosts[count++] = std::bit_cast<Ipv4>(reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr);
    }
    return hosts;
}

} // namespace

SideChannel::SideChannel() : socket_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    sockaddr_in bound{.sin_family = AF_INET};
    socklen_t length = sizeof bound;
    auto* name = reinterpret_cast<sockaddr*>(&bound);
    if (!socket_ || bind(socket_.get(), name, length) != 0 || getsockname(socket_.get(), name, &length) != 0)
        check(errno, "open a UDP socket");
    address_ = {.hosts = host_addresses(), .port = bound.sin_port};
}

void SideChannel::send(const Address& to, const Datagram& datagram) const {
    if (to.side.port == 0) return;
    std::set<Ipv4> hosts(to.side.hosts.begin(), to.side.hosts.end());
    hosts.insert(ipv4_of(to.location));
    hosts.erase(Ipv4{});
    for (const Ipv4& host : hosts) {
        const sockaddr_in name{
            .sin_family = AF_INET, .sin_port = to.side.port, .sin_addr = std::bit_cast<in_addr>(host)};
        sendto(socket_.get(), &datagram, sizeof datagram, 0, reinterpret_cast<const sockaddr*>(&name), sizeof name);
    }
}

std::optional<Datagram> SideChannel::receive() const {
    for (int tries = 0; tries < most_malformed_in_a_row; ++tries) {
        char bytes[sizeof(Datagram) + 1];
        const ssize_t length = recv(socket_.get(), bytes, sizeof bytes, 0);
        if (length < 0) break;
        if (const std::optional<Datagram> datagram = parse_datagram(bytes, length)) return datagram;
    }
    return std::nullopt;
}

} // namespace shunt::openib
