// This host's network interfaces, and the IP addresses that travel in a module's address.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace shunt::btl::tcp {

enum Family : std::uint8_t { v4, v6 }; // in order of preference
inline constexpr std::array families = {v4, v6};

struct IpAddress {
    bool is_set = false;
    Family family = v4;
    std::uint8_t prefix = 0; // bits of the subnet
    std::array<std::uint8_t, 16> bytes = {};

    bool operator==(const IpAddress& other) const {
        return is_set == other.is_set && family == other.family && bytes == other.bytes;
    }
    bool subnet_holds(const IpAddress& other) const;
    std::string text() const;
};

class SocketAddress {
public:
    SocketAddress() = default;
    SocketAddress(const IpAddress& ip, std::uint16_t port);

    // Of a bound socket.
    static SocketAddress of(int fd);
    static IpAddress ip_of(const sockaddr* address);

    const sockaddr* get() const { return &any_; }
    socklen_t length() const { return any_.sa_family == AF_INET ? sizeof v4_ : sizeof v6_; }
    std::uint16_t port() const { return ntohs(any_.sa_family == AF_INET ? v4_.sin_port : v6_.sin6_port); }

private:
    union {
        sockaddr any_;
        sockaddr_in v4_;
        sockaddr_in6 v6_{};
    };
};

struct Interface {
    std::string name;
    bool is_loopback = false;
    bool has_link = false;
    std::vector<IpAddress> addresses; // none link-local: those look alike on every link
};

// Those with no address too. Throws Error.
std::vector<Interface> list_interfaces();

// In Mbit/s, or 0 if the driver does not say.
std::uint32_t speed_of(const std::string& interface);

// The address from which the kernel would send to this one. Sends nothing.
IpAddress source_for(const IpAddress& destination);

// A list of interface names and subnets, as in "eth0,10.1.0.0/16".
class InterfaceFilter {
public:
    // Throws Error for a subnet that makes no sense, naming the parameter.
    InterfaceFilter(const char* parameter, const char* list);

    bool empty() const { return names_.empty() && subnets_.empty(); }
    bool matches(const Interface& interface, const IpAddress& address) const;
    const std::vector<std::string>& names() const { return names_; }

private:
    std::vector<std::string> names_;
    std::vector<IpAddress> subnets_;
};

} // namespace shunt::btl::tcp
