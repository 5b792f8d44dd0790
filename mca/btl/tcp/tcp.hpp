// The tcp BTL: a module for each network interface.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/descriptor.hpp"
#include "framework/util/intrusive_list.hpp"
#include "mca/btl/adapter.hpp"
#include "mca/btl/tcp/framing.hpp"
#include "mca/btl/tcp/interfaces.hpp"
#include "mca/btl/tcp/splicer.hpp"

namespace shunt::btl::tcp {

class Tcp;

// What an epoll event points to.
struct Watched {
    enum class Sort { endpoint, listener, link_events } sort;
};

// A module listens on an address of each family. If its interface shares a subnet with another, it also has a pinned
// listener, whose connections keep to that interface: see pinning.cpp.
constexpr std::size_t pinned = families.size();
constexpr std::size_t listener_count = pinned + 1;

// A module's address, as peers get it.
struct Address {
    std::uint64_t network_namespace; // on one host, processes with the same one share a loopback interface
    struct {
        std::uint8_t version, prefix; // of IP: 4, 6, or 0 if there is no such listener
        std::uint16_t port;
        std::array<std::uint8_t, 16> bytes;

        IpAddress ip() const { return {version != 0, version == 6 ? v6 : v4, prefix, bytes}; }
    } sockets[listener_count];
    std::uint16_t is_loopback;
    std::uint16_t link_changes; // only so that the address changes, which has both ends pair their modules afresh
};

static_assert(std::has_unique_object_representations_v<Address>);

// Where to connect to.
struct Target {
    IpAddress ip;
    std::uint16_t port = 0;
    bool binds_to_interface = false; // a link-local address does so by itself
};

struct Module;

struct Listener : Watched {
    Module* module = nullptr;
    IpAddress ip;
    std::uint16_t port = 0;
    Descriptor socket;
    bool paused = false; // for want of descriptors
};

struct Module : shunt_btl_module {
    std::string name;
    bool is_loopback = false;
    bool has_link = false;
    std::uint16_t link_changes = 0;
    unsigned index = 0; // the kernel's, which changes when a driver is loaded again
    bool has_link_local = false;
    std::array<Listener, listener_count> listeners;

    bool has_address() const { return listeners[v4].socket || listeners[v6].socket; }
};

class Endpoint : public Watched {
public:
    Endpoint(Tcp& btl, const Module& on, Descriptor socket, bool is_connecting);

    // `fallback` is tried if the first target fails or is slow to answer.
    void connect(const Target& target, std::optional<Target> fallback = {});

    void close();
    shunt_btl_result send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                          void* token);
    shunt_btl_result send_stable(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                                 void* token);
    shunt_btl_result report_health(shunt_btl_health& health);

    int descriptor() const { return socket_.get(); }
    bool is_open() const { return state_ == State::open; }
    int handle(std::uint32_t events);
    int receive();
    // True while there is something to time.
    bool check(Nanos now);
    void shrink();

    // Takes note, from anywhere. tell_failure() then tells the host, from `progress` or `tick`.
    void fail(shunt_btl_cause cause, std::string detail);
    void fail_with(int error);
    void tell_failure();

    const Module& module;
    shunt_btl_lane* lane = nullptr;
    bool stays_on_host = false; // and so outlives its interface's link
    std::size_t index = 0;      // among the BTL's endpoints
    ListLink<Endpoint> failing_link;

private:
    enum class State { connecting, open, failing, failed };

    void fail_for_bad_bytes();
    void connect_failed(int error);
    int finish_connecting();
    std::size_t write(iovec* parts, std::size_t count, int flags = 0);
    std::size_t bytes_taken(ssize_t result);
    std::size_t write_rest();
    bool has_rest() const { return !copied_.empty() || !borrowed_.empty(); }
    int write_backlog();
    void watch_for_room(bool wanted);

    // health.cpp
    struct KernelView;
    std::optional<KernelView> ask_kernel(Nanos now);
    void fail_if_silent(Nanos now);

    Tcp& btl_;
    Descriptor socket_;
    State state_;
    shunt_btl_cause cause_ = SHUNT_BTL_BROKEN;
    std::string detail_;
    Reassembler reassembler_;
    Target target_;
    std::optional<Target> fallback_;
    bool has_fallen_back_ = false;

    // The rest of a fragment that the socket took only part of: a copy, then the host's own bytes.
    bool backed_up_ = false;
    std::vector<std::byte> copied_;
    std::size_t copied_written_ = 0;
    std::span<const std::byte> borrowed_;
    bool borrowed_is_stable_ = false;
    void* token_ = nullptr;

    bool has_unacknowledged_ = false;
    Nanos waiting_since_ = never; // for a connection, or for the kernel's count of acknowledged bytes to move
    std::uint64_t acknowledged_ = 0;
};

class Tcp : public Adapter<Tcp, Endpoint> {
public:
    explicit Tcp(const shunt_btl_host& owner);

    // modules.cpp
    std::size_t write_address(std::uint32_t module, void* out) const;
    std::uint32_t rate_reach(std::uint32_t module, const shunt_btl_peer& peer) const;

    // tcp.cpp
    Endpoint* dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane);
    int poll();
    bool run_timers(Nanos now);
    int arm();

    // pinning.cpp
    void note_pinned_connection(const IpAddress& peer) { pinned_peers_.insert(peer.bytes); }
    void note_fallback(const Module& module);

    void tune(int fd, bool stays_on_host) const;
    bool watch(int operation, int fd, Watched& watched, std::uint32_t events) const;
    void note_traffic(Endpoint& endpoint);
    void remove(Endpoint& endpoint);

    const shunt_btl_host& host;
    const std::uint32_t max_payload;
    const Nanos silence_timeout;
    const Nanos last_lane_timeout;
    const Nanos connect_timeout;
    static constexpr std::size_t read_buffer_size = 96 << 10;
    const std::unique_ptr<std::byte[]> read_buffer;
    Splicer splicer{host.local_size};
    IntrusiveList<Endpoint, &Endpoint::failing_link> failing; // whose failure the host has yet to hear of
    int backed_up = 0;                                        // endpoints

private:
    struct Way {
        std::uint32_t reach = 0;
        bool has_route = false;
        Target target;
        std::optional<Target> pinned_target; // if the peer has a pinned listener that this module can use
        bool stays_on_host = false;
    };

    // modules.cpp
    void find_modules();
    std::vector<Interface> choose_interfaces(std::vector<Interface> interfaces);
    void add_module(const Interface& interface);
    void warn_of_unknown_names(const std::vector<Interface>& interfaces) const;
    IpAddress choose_address(const Interface& interface, Family family) const;
    int listen(Listener& listener, const IpAddress& ip);
    int listen_on_port(Listener& listener, const IpAddress& ip, std::uint16_t port);
    void note_own_addresses(const std::vector<Interface>& interfaces);
    void follow_links();
    void rescan();
    void follow_addresses(Module& module, const Interface& interface);
    Way find_way(const Module& module, const shunt_btl_peer& peer) const;

    // description.cpp
    void describe_interfaces(const std::vector<Interface>& interfaces) const;
    std::string why_skipped(const Interface& interface) const;

    // pinning.cpp
    void pin(Module& module, const Interface& interface, const std::vector<Interface>& interfaces);
    void warn_of_shared_wire(const Module& module, const char* why);
    static std::optional<Target> find_pinned_target(const Module& module, const Address& theirs,
                                                    const Target& ordinary);
    void connect_pinned(Endpoint& endpoint, const Way& way) const;

    // tcp.cpp
    Endpoint& add(const Module& module, Descriptor socket, bool is_connecting);
    int poll_all();
    int accept(Listener& listener);
    int read_link_events();
    int tell_failures();

    InterfaceFilter include_;
    InterfaceFilter exclude_;
    std::uint64_t network_namespace_ = 0;
    std::vector<IpAddress> own_addresses_;
    // This is then the second instance, and the first has the loopback interface.
    const bool meets_other_hosts_ = SHUNT_BTL_HOST_HAS(&host, meets_other_hosts);
    Descriptor epoll_;
    Descriptor link_socket_;
    Watched link_events_{Watched::Sort::link_events};
    std::vector<std::unique_ptr<Module>> modules_;
    std::vector<const shunt_btl_module*> module_pointers_;
    std::vector<std::unique_ptr<Endpoint>> endpoints_;

    Endpoint* busiest_ = nullptr; // the last to carry anything
    unsigned busiest_streak_ = 0;
    unsigned polls_until_epoll_ = 0;
    Nanos next_shrink_ = 0;
    Nanos last_rescan_ = 0;
    std::set<decltype(IpAddress::bytes)> pinned_peers_; // addresses with which a pinned connection has been made
    bool has_fallen_back_ = false;
    bool warned_of_shared_wire_ = false;
    bool warned_of_descriptors_ = false;
};

} // namespace shunt::btl::tcp
