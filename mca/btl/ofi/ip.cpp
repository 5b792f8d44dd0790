#include "mca/btl/ofi/ip.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

namespace shunt::btl::ofi {
namespace {

constexpr int keepalives_lost_on_a_dead_link = 3;

std::optional<SocketAddress> address_at(const sockaddr* address) {
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return {};
    const std::size_t length = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    return SocketAddress::parse({reinterpret_cast<const char*>(address), length});
}

void set_option(const Descriptor& socket, int level, int name, int value) {
    setsockopt(socket.get(), level, name, &value, sizeof value);
}

} // namespace

std::optional<SocketAddress> SocketAddress::parse(std::string_view bytes) {
    SocketAddress address;
    if (bytes.size() < sizeof v4_) return {};
    std::memcpy(&address.v6_, bytes.data(), std::min(bytes.size(), sizeof v6_));
    const bool is_ip = address.is_v4() || address.any_.sa_family == AF_INET6;
    return is_ip && bytes.size() >= address.length() ? std::optional(address) : std::nullopt;
}

std::span<const unsigned char> SocketAddress::ip() const {
    if (is_v4()) return {reinterpret_cast<const unsigned char*>(&v4_.sin_addr), sizeof v4_.sin_addr};
    return v6_.sin6_addr.s6_addr;
}

bool SocketAddress::has_same_ip(const SocketAddress& other) const {
    return std::ranges::equal(ip(), other.ip());
}

bool SocketAddress::shares_subnet(const SocketAddress& other, const SocketAddress& mask) const {
    if (is_v4() != other.is_v4() || is_v4() != mask.is_v4()) return false;
    for (std::size_t i = 0; i < ip().size(); ++i) {
        if (((ip()[i] ^ other.ip()[i]) & mask.ip()[i]) != 0) return false;
    }
    return true;
}

bool SocketAddress::is_source_for(const SocketAddress& destination) const {
    const Descriptor socket(::socket(destination.any_.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    SocketAddress source;
    socklen_t length = sizeof source.v6_;
    return socket && connect(socket.get(), &destination.any_, destination.length()) == 0 &&
           getsockname(socket.get(), &source.any_, &length) == 0 && has_same_ip(source);
}

std::optional<Interface> Interface::with(const SocketAddress& address) {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return {};
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
    for (const ifaddrs* one = first; one; one = one->ifa_next) {
        const std::optional<SocketAddress> its = address_at(one->ifa_addr), mask = address_at(one->ifa_netmask);
        if (its && mask && its->has_same_ip(address))
            return Interface{one->ifa_name, *its, *mask, (one->ifa_flags & IFF_LOOPBACK) != 0};
    }
    return {};
}

TcpCheck::TcpCheck(SocketAddress from, const SocketAddress& to)
    : socket_(socket(to.any_.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
    (from.is_v4() ? from.v4_.sin_port : from.v6_.sin6_port) = 0;
    // A want of descriptors or ports says nothing against the link.
    has_connected_ = !socket_;
    if (!socket_) return;
    set_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(socket_, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(socket_, IPPROTO_TCP, TCP_KEEPCNT, keepalives_lost_on_a_dead_link);
    set_option(socket_, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    // It ends with a reset, since the provider may take a plain end of file for "not yet", and keep its socket.
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    if (bind(socket_.get(), &from.any_, from.length()) != 0 || connect(socket_.get(), &to.any_, to.length()) != 0)
        error_ = errno == EINPROGRESS ? 0 : errno;
}

TcpCheck::Verdict TcpCheck::verdict() {
    pollfd state{socket_.get(), POLLOUT, 0};
    if (error_ == 0 && socket_ && poll(&state, 1, 0) == 1) {
        socklen_t length = sizeof error_;
        getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error_, &length);
        has_connected_ |= error_ == 0;
    }
    if (error_ == 0) return has_connected_ ? Verdict::host_answers : Verdict::pending;
    return error_ == ECONNREFUSED ? Verdict::refused : Verdict::unreachable;
}

} // namespace shunt::btl::ofi
