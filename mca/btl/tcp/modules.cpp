// Which interfaces are modules, what they listen on, and which of a peer's each can reach.
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "framework/util/text.hpp"
#include "mca/btl/tcp/tcp.hpp"

namespace shunt::btl::tcp {
namespace {

constexpr std::uint32_t assumed_speed = 1000;
// A host of containers may have hundreds of interfaces with no address, and a rank can offer only so many.
constexpr std::size_t most_modules_with_unnamed = 12;

const Interface* find_interface(const std::vector<Interface>& interfaces, const std::string& name) {
    const auto found =
        std::find_if(interfaces.begin(), interfaces.end(), [&](const Interface& one) { return one.name == name; });
    return found != interfaces.end() ? &*found : nullptr;
}

enum Reach : std::uint32_t { unreachable, perhaps_later, routed, same_subnet, same_interface };

// A link that is down takes its routes with it, so then the routing table cannot rule a peer out.
Reach reach_between_hosts(const Module& module, const IpAddress& ours, const IpAddress& theirs) {
    if (ours.subnet_holds(theirs)) return same_subnet;
    const IpAddress source = source_for(theirs);
    if (source == ours) return routed;
    return !source.is_set || !module.has_link ? perhaps_later : unreachable;
}

} // namespace

IpAddress Tcp::choose_address(const Interface& interface, Family family) const {
    for (const IpAddress& ip : interface.addresses) {
        if (ip.family != family || exclude_.matches(interface, ip)) continue;
        // Without a subnet to say otherwise, one way onto the loopback interface is enough.
        if (family == v6 && interface.is_loopback && choose_address(interface, v4).is_set) continue;
        if (include_.empty() || include_.matches(interface, ip)) return ip;
    }
    return {};
}

void Tcp::note_own_addresses(const std::vector<Interface>& interfaces) {
    own_addresses_.clear();
    for (const Interface& interface : interfaces)
        own_addresses_.insert(own_addresses_.end(), interface.addresses.begin(), interface.addresses.end());
}

// In the order of btl_tcp_if_include, since a host with too many devices offers its peers only the first. An interface
// with no address yet is kept too, because modules cannot be added later.
std::vector<Interface> Tcp::choose_interfaces(std::vector<Interface> interfaces) {
    std::vector<Interface> chosen, unnamed;
    for (Interface& one : interfaces) {
        const bool may_get_address = one.addresses.empty() && !one.is_loopback && !exclude_.matches(one);
        if (choose_address(one, v4).is_set || choose_address(one, v6).is_set ||
            (may_get_address && include_.matches(one))) {
            chosen.push_back(std::move(one));
        } else if (may_get_address && (include_.empty() || include_.has_subnets()) && !has_master(one.name)) {
            unnamed.push_back(std::move(one));
        }
    }
    // A job on one host has no reason to listen to the network.
    const auto loopback = std::find_if(chosen.begin(), chosen.end(),
                                       [](const Interface& one) { return one.is_loopback && one.has_link; });
    if (meets_other_hosts_) {
        std::erase_if(chosen, [](const Interface& one) { return one.is_loopback; });
    } else if (host.local_size == host.job_size && include_.empty() && loopback != chosen.end()) {
        flags |= SHUNT_BTL_THIS_HOST_ONLY;
        return {*loopback};
    }
    if (chosen.empty()) return {};

    std::stable_sort(chosen.begin(), chosen.end(), [&](const Interface& a, const Interface& b) {
        return include_.position_of(a) < include_.position_of(b);
    });
    std::stable_partition(unnamed.begin(), unnamed.end(), [](const Interface& one) { return is_physical(one.name); });
    for (Interface& one : unnamed) {
        if (chosen.size() < most_modules_with_unnamed) chosen.push_back(std::move(one));
    }
    return chosen;
}

void Tcp::add_module(const Interface& interface) {
    auto module = std::make_unique<Module>();
    const std::uint32_t speed = interface.is_loopback ? 0 : speed_of(interface.name);
    module->name = interface.name;
    module->is_loopback = interface.is_loopback;
    module->has_link = interface.has_link;
    static_cast<shunt_btl_module&>(*module) = {module->name.c_str(), small_parameter(host, "btl_tcp_exclusivity"),
                                               speed != 0 ? speed : assumed_speed, max_payload,
                                               small_parameter(host, "btl_tcp_eager_limit")};
    for (Listener& listener : module->listeners) {
        listener.sort = Watched::Sort::listener;
        listener.module = module.get();
    }
    for (const Family family : families) {
        const IpAddress ip = choose_address(interface, family);
        const int error = ip.is_set ? listen(module->listeners[family], ip) : 0;
        if (error == 0) continue;
        const char* remedy = error == EADDRINUSE ? ". Widen btl_tcp_port_range_v4"
                             : error == EMFILE   ? ". Raise ulimit -n"
                                                 : "";
        const std::string message = format("cannot listen on %s (%s): %s%s", interface.name.c_str(), ip.text().c_str(),
                                           error_text(error).c_str(), remedy);
        describe(host, interface.name, "problem", message);
        if (error == EADDRINUSE) throw Error(Status::bad_input, message);
        host.log(&host, 0, message.c_str());
    }
    if (module->has_address() || interface.addresses.empty()) modules_.push_back(std::move(module));
}

void Tcp::find_modules() {
    struct stat network {};
    if (stat("/proc/thread-self/ns/net", &network) == 0) network_namespace_ = network.st_ino;
    const std::vector<Interface> interfaces = list_interfaces();
    warn_of_unknown_names(interfaces);
    note_own_addresses(interfaces);
    for (const Interface& interface : choose_interfaces(interfaces)) add_module(interface);
    if (wants_descriptions(host)) describe_interfaces(interfaces);
    if (modules_.empty()) {
        throw Error(Status::failed,
                    "btl_tcp_if_include and btl_tcp_if_exclude leave no interface that has an IP address");
    }
    for (const auto& module : modules_) {
        module_pointers_.push_back(module.get());
        pin(*module, *find_interface(interfaces, module->name), interfaces);
    }
}

// Not an error, since hosts may differ. But a misspelt rail would otherwise be missed only on the day it is needed.
void Tcp::warn_of_unknown_names(const std::vector<Interface>& interfaces) const {
    if (host.local_rank != 0) return;
    std::vector<std::string> usable;
    for (const Interface& interface : interfaces) {
        if (!interface.addresses.empty()) usable.push_back(interface.name);
    }
    for (const std::string& name : include_.names()) {
        if (std::find(usable.begin(), usable.end(), name) != usable.end()) continue;
        host.log(&host, 0,
                 format("btl_tcp_if_include names %s, but this host's interfaces with an IP address are %s",
                        name.c_str(), join(usable, ", ").c_str())
                     .c_str());
    }
}

// Returns 0 or an errno value. A listener that moves to a new address keeps its port if it can.
int Tcp::listen(Listener& listener, const IpAddress& ip) {
    int error = listener.port != 0 ? listen_on_port(listener, ip, listener.port) : EADDRINUSE;
    const std::uint32_t first = small_parameter(host, "btl_tcp_port_min_v4");
    const std::uint32_t count = first == 0 ? 1 : small_parameter(host, "btl_tcp_port_range_v4");
    for (std::uint32_t port = first; error == EADDRINUSE && port < std::min(first + count, 65536U); ++port)
        error = listen_on_port(listener, ip, static_cast<std::uint16_t>(port));
    return error;
}

int Tcp::listen_on_port(Listener& listener, const IpAddress& ip, std::uint16_t port) {
    const Module& module = *listener.module;
    const SocketAddress local(ip, port, module.index);
    Descriptor socket = stream_socket(ip.family);
    if (!socket) return errno;
    set_option(socket.get(), IPPROTO_IP, IP_FREEBIND, 1); // its link may be down just now
    tune(socket.get(), module.is_loopback);               // accepted sockets inherit this
    if (&listener == &module.listeners[pinned])
        set_option(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, static_cast<int>(module.index));
    if (bind(socket.get(), local.get(), local.length()) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
        !watch(EPOLL_CTL_ADD, socket.get(), listener, EPOLLIN)) {
        return errno;
    }
    if (listener.socket) watch(EPOLL_CTL_DEL, listener.socket.get(), listener, 0);
    listener.ip = ip;
    listener.port = SocketAddress::of(socket.get()).port();
    listener.socket = std::move(socket);
    listener.paused = false;
    return 0;
}

// Without these events, a pulled cable is still found, but only as silence.
void Tcp::follow_links() {
    if (std::all_of(modules_.begin(), modules_.end(), [](const auto& module) { return module->is_loopback; })) return;
    link_socket_.reset(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
    const sockaddr_nl groups{.nl_family = AF_NETLINK,
                             .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    if (!link_socket_ || bind(link_socket_.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0 ||
        !watch(EPOLL_CTL_ADD, link_socket_.get(), link_events_, EPOLLIN)) {
        host.log(&host, 1, ("cannot follow the state of links: " + error_text(errno)).c_str());
        link_socket_.reset();
    }
}

void Tcp::rescan() {
    last_rescan_ = monotonic_now();
    std::vector<Interface> interfaces;
    try {
        interfaces = list_interfaces();
    } catch (const Error& error) {
        return host.log(&host, 1, error.what());
    }
    note_own_addresses(interfaces);
    for (const auto& module : modules_) {
        const Interface* found = find_interface(interfaces, module->name);
        const bool had_link = std::exchange(module->has_link, found && found->has_link);
        if (module->has_link != had_link) ++module->link_changes;
        if (!module->has_link) continue;
        follow_addresses(*module, *found);
        pin(*module, *found, interfaces);
    }
    for (const auto& endpoint : endpoints_) {
        if (!endpoint->module.has_link && !endpoint->stays_on_host) endpoint->fail(SHUNT_BTL_BROKEN, "link down");
    }
}

// A listener whose address has gone with nothing in its place stays, since the address may well return.
void Tcp::follow_addresses(Module& module, const Interface& interface) {
    for (const Family family : families) {
        Listener& listener = module.listeners[family];
        const IpAddress old = listener.ip;
        const IpAddress ip = choose_address(interface, family);
        if (interface.has(old) || !ip.is_set) continue;
        if (const int error = listen(listener, ip); error != 0) {
            host.log(&host, 0,
                     format("cannot listen on the new address of %s (%s): %s", module.name.c_str(), ip.text().c_str(),
                            error_text(error).c_str())
                         .c_str());
        }
        for (const auto& endpoint : endpoints_) {
            if (old.is_set && SocketAddress::ip_of(SocketAddress::of(endpoint->descriptor()).get()) == old)
                endpoint->fail(SHUNT_BTL_BROKEN, "the interface has another address");
        }
    }
}

std::size_t Tcp::write_address(std::uint32_t index, void* out) const {
    const Module& module = *modules_[index];
    if (!module.has_address()) return 0;
    Address ours{.network_namespace = network_namespace_,
                 .is_loopback = module.is_loopback,
                 .link_changes = module.link_changes};
    for (std::size_t i = 0; i < listener_count; ++i) {
        const IpAddress& ip = module.listeners[i].ip;
        const std::uint8_t version = ip.family == v4 ? 4 : 6;
        if (ip.is_set) ours.sockets[i] = {version, ip.prefix, module.listeners[i].port, ip.bytes};
    }
    std::memcpy(out, &ours, sizeof ours);
    return sizeof ours;
}

std::uint32_t Tcp::rate_reach(std::uint32_t module, const shunt_btl_peer& peer) const {
    return find_way(*modules_[module], peer).reach;
}

Tcp::Way Tcp::find_way(const Module& module, const shunt_btl_peer& peer) const {
    Address theirs{};
    if (peer.address_length != sizeof theirs) return {};
    std::memcpy(&theirs, peer.address, sizeof theirs);
    const bool stays_on_host = peer.same_host != 0 && theirs.network_namespace == network_namespace_;
    const bool has_loopback = meets_other_hosts_ || std::any_of(modules_.begin(), modules_.end(),
                                                                [](const auto& one) { return one->is_loopback; });
    const bool needs_loopback = stays_on_host && has_loopback;
    if (module.is_loopback != needs_loopback || (theirs.is_loopback != 0) != needs_loopback) return {};

    Way best;
    for (const Family family : families) {
        const IpAddress& ours = module.listeners[family].ip;
        const auto& socket = theirs.sockets[family];
        const IpAddress ip = socket.ip();
        if (!ours.is_set || !ip.is_set || ip.family != family) continue;
        Reach quality = unreachable;
        if (stays_on_host) {
            if (ip == ours) quality = same_interface;
        } else if (std::find(own_addresses_.begin(), own_addresses_.end(), ip) == own_addresses_.end()) {
            // An address that both hosts have, such as a container bridge's, leads back here.
            quality = reach_between_hosts(module, ours, ip);
        }
        if (quality > best.reach) best = {quality, quality > perhaps_later, {ip, socket.port}, {}, stays_on_host};
    }
    if (best.reach == same_subnet) best.pinned_target = find_pinned_target(module, theirs, best.target);
    return best;
}

} // namespace shunt::btl::tcp
