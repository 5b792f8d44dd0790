// For providers whose endpoints are named by IP address and port: what the kernel knows of those addresses.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "framework/util/descriptor.hpp"

namespace shunt::btl::ofi {

class SocketAddress {
public:
    // Nothing unless the bytes are a sockaddr_in or a sockaddr_in6.
    static std::optional<SocketAddress> parse(std::string_view bytes);

    bool is_v4() const { return any_.sa_family == AF_INET; }
    bool is_link_local() const { return !is_v4() && IN6_IS_ADDR_LINKLOCAL(&v6_.sin6_addr); }
    bool has_same_ip(const SocketAddress& other) const;
    bool shares_subnet(const SocketAddress& other, const SocketAddress& mask) const;
    // Whether the kernel would send from this IP address to that one. Sends nothing.
    bool is_source_for(const SocketAddress& destination) const;

private:
    friend class TcpCheck;

    std::span<const unsigned char> ip() const;
    socklen_t length() const { return is_v4() ? sizeof v4_ : sizeof v6_; }

    union {
        sockaddr any_;
        sockaddr_in v4_;
        sockaddr_in6 v6_{};
    };
};

// The network interface that has an IP address.
struct Interface {
    static std::optional<Interface> with(const SocketAddress& address);

    std::string name;
    SocketAddress address, mask;
    bool is_loopback = false;
};

// The tcp provider acknowledges nothing while its process does not run, so its silence does not tell a dead link from
// a busy peer. This asks the peer's kernel, by a connection to the provider's port that carries only keepalives.
class TcpCheck {
public:
    enum class Verdict { pending, host_answers, refused, unreachable };

    TcpCheck(SocketAddress from, const SocketAddress& to);

    Verdict verdict();
    // The errno value behind the last two verdicts.
    int error() const { return error_; }

private:
    Descriptor socket_;
    int error_ = 0;
    bool has_connected_ = false;
};

} // namespace shunt::btl::ofi
