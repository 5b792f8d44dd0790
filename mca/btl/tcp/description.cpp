// What shunt_rails reports of each interface.
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "framework/util/text.hpp"
#include "mca/btl/tcp/tcp.hpp"

namespace shunt::btl::tcp {
namespace {

void describe_card(const shunt_btl_host& host, const Interface& interface) {
    const std::string& name = interface.name;
    const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    name.copy(request.ifr_name, sizeof request.ifr_name - 1);
    describe(host, name, "link", interface.has_link ? "up" : "down");
    if (ioctl(probe.get(), SIOCGIFMTU, &request) == 0) describe(host, name, "MTU", std::to_string(request.ifr_mtu));
    if (const std::uint32_t speed = speed_of(name)) describe(host, name, "speed", format("%u Mbit/s", speed));

    ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
    request.ifr_data = &driver;
    if (ioctl(probe.get(), SIOCETHTOOL, &request) != 0) return;
    describe(host, name, "driver", format("%.32s", driver.driver));
    if (driver.fw_version[0] != '\0') describe(host, name, "firmware", format("%.32s", driver.fw_version));
}

// Connections are tuned as the listener is.
void describe_listener(const shunt_btl_host& host, const std::string& name, const Listener& listener) {
    const int fd = listener.socket.get();
    describe(host, name, listener.ip.family == v4 ? "IPv4 address" : "IPv6 address",
             format("%s/%u", listener.ip.text().c_str(), listener.ip.prefix));
    char algorithm[32] = {};
    if (socklen_t size = sizeof algorithm - 1; getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, algorithm, &size) == 0)
        describe(host, name, "congestion control", algorithm);

    for (const auto& [fact, parameter, option] : {std::tuple("send buffer", "btl_tcp_sndbuf", SO_SNDBUF),
                                                  std::tuple("receive buffer", "btl_tcp_rcvbuf", SO_RCVBUF)}) {
        const std::uint32_t asked = small_parameter(host, parameter);
        int doubled = 0; // by the kernel, for its bookkeeping
        if (socklen_t size = sizeof doubled; asked != 0 && getsockopt(fd, SOL_SOCKET, option, &doubled, &size) == 0)
            describe(host, name, fact, format("%d (asked for %u)", doubled / 2, asked));
    }
}

} // namespace

void Tcp::describe_interfaces(const std::vector<Interface>& interfaces) const {
    for (const Interface& interface : interfaces) {
        const auto module =
            std::ranges::find_if(modules_, [&](const auto& one) { return one->name == interface.name; });
        const bool is_used = module != modules_.end();
        if (!is_used) describe(host, interface.name, SHUNT_BTL_SKIPPED, why_skipped(interface));
        // A host of containers has hundreds of virtual interfaces, of which there is nothing more to say.
        if (is_used || is_physical(interface.name)) describe_card(host, interface);
        if (!is_used) continue;
        for (const Family family : families) {
            const Listener& listener = (*module)->listeners[family];
            if (listener.socket) describe_listener(host, interface.name, listener);
        }
    }
}

// The reasons of choose_interfaces() and add_module().
std::string Tcp::why_skipped(const Interface& interface) const {
    const auto is_excluded = [&](const IpAddress& ip) { return exclude_.matches(interface, ip); };
    const bool has_address = !interface.addresses.empty();
    if (exclude_.matches(interface) || (has_address && std::ranges::all_of(interface.addresses, is_excluded)))
        return "in btl_tcp_if_exclude";
    const bool has_chosen_address = choose_address(interface, v4).is_set || choose_address(interface, v6).is_set;
    if (has_chosen_address) return (flags & SHUNT_BTL_THIS_HOST_ONLY) != 0 ? "the job is on one host" : "cannot listen";
    if (has_address || (!include_.empty() && !include_.has_subnets() && !include_.matches(interface)))
        return "not in btl_tcp_if_include";
    return has_master(interface.name) ? "a port of a bond or a bridge" : "no IP address";
}

} // namespace shunt::btl::tcp
