// Two interfaces in one subnet. Left to itself, the kernel sends all their traffic through the first in its routing
// table, so they would share a wire and die together.
//
// Binding a socket to its interface mends the sending, but the socket then hears only that interface, and by default a
// host answers ARP for any of its addresses on all of them. Changing that takes privileges. So IPv4 is bound only where
// the administrator has set arp_ignore. Elsewhere the lanes use the interfaces' IPv6 link-local addresses, each of
// which is answered for by its own interface alone.
#include <algorithm>
#include <utility>

#include "framework/util/text.hpp"
#include "mca/btl/tcp/tcp.hpp"

namespace shunt::btl::tcp {
namespace {

bool shares_subnet(const Module& module, const std::vector<Interface>& interfaces) {
    const IpAddress& ours = module.listeners[module.listeners[v4].socket ? v4 : v6].ip;
    return std::any_of(interfaces.begin(), interfaces.end(), [&](const Interface& other) {
        if (other.index == 0 || other.index == module.index || other.is_loopback) return false;
        return std::any_of(other.addresses.begin(), other.addresses.end(), [&](const IpAddress& ip) {
            return ours.subnet_holds(ip) && ip.subnet_holds(ours) && ip != ours;
        });
    });
}

// A strict rp_filter drops what does not come in by the routing table's choice of interface.
bool ipv4_can_be_bound(const std::string& interface) {
    const int arp_ignore = ipv4_setting(interface, "arp_ignore");
    return (arp_ignore == 1 || arp_ignore == 2) && ipv4_setting(interface, "rp_filter") != 1;
}

} // namespace

// Gives the module a pinned listener if it needs one, or moves the one that it has.
void Tcp::pin(Module& module, const Interface& interface, const std::vector<Interface>& interfaces) {
    const bool is_new_device = std::exchange(module.index, interface.index) != interface.index;
    module.has_link_local |= interface.link_local.is_set;
    Listener& listener = module.listeners[pinned];
    if (module.is_loopback || module.index == 0 || (!listener.socket && !shares_subnet(module, interfaces))) return;

    const IpAddress& ipv4 = module.listeners[v4].ip;
    const IpAddress& ip = ipv4.is_set && ipv4_can_be_bound(module.name) ? ipv4 : interface.link_local;
    if (ip.is_set && (ip != listener.ip || is_new_device)) {
        if (const int error = listen(listener, ip); error != 0)
            warn_of_shared_wire(module, ("cannot listen there: " + error_text(error)).c_str());
        else
            describe(host, module.name, "kept apart in its subnet by", ip.family == v4 ? "binding" : "IPv6 link-local");
    }
    // A link that has only just come up has no link-local address yet. And arp_filter goes with routes by source
    // address, which keep the interfaces apart without our help.
    if (!ip.is_set && last_rescan_ == 0 && module.has_link && ipv4_setting(module.name, "arp_filter") == 0)
        warn_of_shared_wire(module, "it has no IPv6 link-local address");
}

void Tcp::warn_of_shared_wire(const Module& module, const char* why) {
    if (std::exchange(warned_of_shared_wire_, true) || host.local_size == host.job_size) return;
    host.log(&host, host.local_rank == 0 ? 0 : 1,
             format("%s shares a subnet with another interface, and the two may use one cable and fail together (%s). "
                    "Give each rail its own subnet, or set net.ipv4.conf.all.arp_ignore=1 and rp_filter=2",
                    module.name.c_str(), why)
                 .c_str());
}

// None if neither end has a pinned listener that the other can work with.
std::optional<Target> Tcp::find_pinned_target(const Module& module, const Address& theirs, const Target& ordinary) {
    const IpAddress& ours = module.listeners[pinned].ip;
    const bool binds = ours.is_set && ours.family == v4 && ordinary.ip.family == v4;
    const IpAddress ip = theirs.sockets[pinned].ip();
    const std::uint16_t port = theirs.sockets[pinned].port;
    if (ip.is_link_local() && module.has_link_local) return {{ip, port}};
    if (ip == ordinary.ip) return {{ip, port, binds}};
    return binds ? std::optional(Target{ordinary.ip, ordinary.port, true}) : std::nullopt;
}

// A firewall or a cloud's network may not pass link-local packets. So until a peer's pinned address has worked once,
// its ordinary one is tried next. After that, silence means that the rail is down.
void Tcp::connect_pinned(Endpoint& endpoint, const Way& way) const {
    if (has_fallen_back_ && pinned_peers_.empty()) return endpoint.connect(way.target);
    const bool has_worked = pinned_peers_.contains(way.pinned_target->ip.bytes);
    endpoint.connect(*way.pinned_target, has_worked ? std::nullopt : std::optional(way.target));
}

void Tcp::note_fallback(const Module& module) {
    has_fallen_back_ = true;
    if (pinned_peers_.empty()) warn_of_shared_wire(module, "connections that keep to it get no answer");
}

} // namespace shunt::btl::tcp
