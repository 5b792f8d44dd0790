// One module: a port of an InfiniBand or RoCE device. It outlives the loss of its link, of its queues and of the
// device itself, and rebuilds each when it can. port.cpp has that and the completions; wireup.cpp has the connections.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "mca/btl/openib/endpoint.hpp"
#include "mca/btl/openib/mailbox.hpp"

namespace shunt::openib {

std::uint64_t random_bits();

class Port {
public:
    // `epoll` is to watch the port's descriptors. Throws VerbsError if the device cannot be used.
    Port(Environment& environment, const std::string& device, int number, int epoll);
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port();

    // Takes its place as a module, and an address if the link is up.
    void start(std::uint8_t module_index);

    const shunt_btl_module& module() const { return module_; }
    Environment& environment() const { return environment_; }
    const Adapter& adapter() const { return *adapter_; }
    // Why the port is down, if it is.
    const std::string& trouble() const { return trouble_; }

    // None until the port has first been up. After that the last one stands, as the link will most likely return to it.
    const std::optional<Address>& address() const { return address_; }
    // Looks at a link that is down, in case the event that announces its return has not been read yet.
    void check_link();

    // What prevents it, an address that did not parse included, is reported as the endpoint's failure.
    Endpoint& connect(const std::optional<Address>& peer, shunt_btl_lane* lane);
    void close(Endpoint& endpoint);
    bool has_lanes() const { return lane_count_ != 0; }

    // The fast path: completions, and now and then datagrams. Returns how much happened.
    int progress();
    // All that progress() does, and also the descriptors and timers, which cost system calls.
    int look_around();
    bool has_timers() const { return has_timers_; }
    // As in btl.h.
    int prepare_to_sleep();

    // For endpoints.
    std::uint32_t credit_window() const { return credit_window_; }
    void hand_over(Endpoint& endpoint);
    void note_failure() { has_failures_ = true; }

private:
    using PeerKey = std::pair<std::uint64_t, std::uint64_t>; // the peer's nonce, and its id for the connection

    // port.cpp
    void open_device();
    void close_device();
    void refresh_link();
    void adopt(const Link& link);
    void lose_link(const std::string& reason);
    void lose_device(const std::string& reason);
    void lose_queues(const std::string& reason);
    void fail_all(const std::string& reason);
    void take_events();
    void on_event(const ibv_async_event& event);
    void release_unused();
    void reopen_when_due(Nanos now);
    int poll_completions();
    void poll_until_empty();
    Endpoint* endpoint_of(const ibv_wc& completion);
    int report_failures();

    // wireup.cpp
    Endpoint& add(const Address& peer, Endpoint::State state);
    void give_queue_pair(Endpoint& endpoint);
    void join(Endpoint& endpoint, const Datagram& from_peer);
    void remove(Endpoint& endpoint);
    void resize_window();
    void tell(const Endpoint& endpoint, Datagram::Kind kind);
    int read_mailbox();
    void on_request(const Datagram& request);
    void on_reply(const Datagram& reply);
    void on_close(const Datagram& close);
    void time_out(Endpoint& endpoint, const char* reason);
    void repeat_request(Endpoint& endpoint, Nanos now);
    bool run_timer(Endpoint& endpoint, Nanos now);

    Environment& environment_;
    const std::string device_, name_;
    const int number_, epoll_, distance_;
    const std::uint64_t nonce_ = random_bits();
    shunt_btl_module module_{};
    std::uint8_t module_index_ = 0;

    // Each of these may refer to those before it.
    std::optional<Adapter> adapter_;
    std::optional<Mailbox> mailbox_;              // from when the link is first up
    std::unique_ptr<SharedQueues> queues_;        // from the first connection
    std::map<std::uint64_t, Endpoint> endpoints_; // by id

    std::unordered_map<std::uint32_t, Endpoint*> by_queue_pair_;
    std::map<PeerKey, Endpoint*> by_peer_;
    Endpoint* last_found_ = nullptr;
    std::uint64_t last_id_ = 0;
    std::size_t lane_count_ = 0;
    std::uint32_t credit_window_ = 0;
    std::uint32_t polls_ = 0;

    std::optional<Link> link_; // while it is up
    std::optional<Address> address_;
    std::string trouble_;
    Nanos reopen_at_ = never; // set while the device is lost
    bool queues_used_ = false;
    int polled_in_passing_ = 0; // poll_until_empty() made upcalls, which progress must own up to
    bool has_failures_ = false;
    bool has_timers_ = false;
};

} // namespace shunt::openib
