// One module: a port of an InfiniBand or RoCE device. It outlives the loss of its link, of its queues and of the
// device itself, and rebuilds each when it can. port.cpp has that and the completions. wireup.cpp makes connections,
// and closing.cpp ends them.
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
// Adds the descriptor to an epoll set. Throws VerbsError.
void watch(int epoll, int fd);

class Port {
public:
    // `epoll` is to watch the port's descriptors. Throws VerbsError if the device cannot be used.
    Port(Environment& environment, const std::string& device, int number, int epoll);
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port();

    // Takes its place as a module, and an address if the link is up.
    void start(std::uint8_t module_index);
    // Stands by if it is far slower than another port of this host.
    void update_exclusivity();

    const shunt_btl_module& module() const { return module_; }
    Environment& environment() const { return environment_; }
    const std::shared_ptr<const Adapter>& adapter() const { return adapter_; }

    // None until the port has first been up. After that the last one stands, as the link will most likely return to it.
    const std::optional<Address>& address() const { return address_; }

    // What prevents it, an address that did not parse included, is reported as the endpoint's failure.
    Endpoint& connect(const std::optional<Address>& peer, shunt_btl_lane* lane);
    // Ignores one that is meant for another port.
    void on_datagram(const Datagram& datagram);
    // As in btl.h. True if the host's memory is free already.
    bool begin_close(Endpoint& endpoint);
    void close(Endpoint& endpoint);
    bool has_lanes() const { return lane_count_ != 0; }

    // The fast path: completions, and now and then datagrams. Returns how much happened.
    int progress();
    // All that progress() does, and also the descriptors and timers, which cost system calls.
    int look_around();
    bool has_timers() const { return has_timers_; }
    // As in btl.h.
    int prepare_to_sleep();

    // For endpoints. Null if the memory cannot be pinned, or not soon enough.
    Registration pin(const void* data, std::size_t length, unsigned access);
    // For after a Registration was dropped, and before the host may use that memory again.
    void await_unpinning();
    void hand_over(Endpoint& endpoint);
    // An endpoint has failed, or may have finished closing.
    void note_news() { has_news_ = true; }

private:
    using PeerKey = std::pair<std::uint64_t, std::uint64_t>; // the peer's nonce, and its id for the connection

    // What the control thread found out about the link.
    struct Survey {
        ibv_port_attr attributes{};
        std::optional<Link> link;
        std::string trouble; // if there is no link
        bool is_misconfigured = false;
        std::shared_ptr<Mailbox> mailbox; // if the port had none
    };

    // port.cpp
    void install(std::shared_ptr<const Adapter> adapter);
    void close_device();
    bool is_lost() const { return reopen_at_ != never; }
    std::function<Survey()> survey() const;
    void refresh_link();
    void take_survey(std::future<Survey> outcome);
    void adopt(const Link& link);
    void lose_link(const std::string& reason);
    void lose_device(const std::string& reason);
    void lose_queues(const std::string& reason);
    void fail_all(const std::string& reason);
    void take_events();
    void on_event(const Event& event);
    void on_queue_pair_event(const Event& event);
    void release_unused();
    void reopen_when_due(Nanos now);
    bool shrink_when_due(Nanos now);
    Nanos next_shrink() const;
    Registration register_memory(btl::Span span, unsigned access);
    int poll_completions();
    void poll_until_empty();
    Endpoint* endpoint_of(const ibv_wc& completion);
    int report_news();

    // wireup.cpp
    Endpoint& add(const Address& peer);
    Endpoint* find(std::uint64_t id, Endpoint::State state);
    void prepare(Endpoint& endpoint);
    void make_queues();
    void on_prepared(Endpoint& endpoint, std::shared_ptr<QueuePair> pair);
    void join(Endpoint& endpoint);
    void on_joined(Endpoint& endpoint);
    void fail_for(Endpoint& endpoint, const VerbsError& error);
    void tell(Endpoint& endpoint, Datagram::Kind kind);
    int read_mailbox();
    void on_request(const Datagram& request);
    void on_answer(const Datagram& answer);
    void on_close(const Datagram& close);
    void time_out(Endpoint& endpoint, const char* reason);
    void repeat_request(Endpoint& endpoint, Nanos now);
    bool fail_if_hung(Endpoint& endpoint);
    bool run_timer(Endpoint& endpoint, Nanos now);

    // closing.cpp
    void stop(Endpoint& endpoint);
    static bool uses_hosts_memory(const Endpoint& endpoint);
    void await_reads(Endpoint& endpoint);
    void drain(Endpoint& endpoint, Nanos now);
    void forget_lane(Endpoint& endpoint);
    void report_closed(Endpoint& endpoint);
    void remove(Endpoint& endpoint);

    // description.cpp
    void describe(const char* name, const std::string& value) const;
    void describe_device();
    void describe_link(const Survey& survey) const;
    static std::string summarize(const Link& link);

    Environment& environment_;
    const std::string device_, name_;
    const int number_, epoll_, distance_;
    const std::uint64_t nonce_ = random_bits();
    const bool pinning_affects_fork_;
    shunt_btl_module module_{};
    std::uint8_t module_index_ = 0;
    std::uint32_t speed_ = 0; // the highest that it has had, in Mbit/s

    // It destroys the four that follow.
    ControlThread control_;
    std::shared_ptr<const Adapter> adapter_;
    std::shared_ptr<Mailbox> mailbox_;            // from when the link is first up
    std::shared_ptr<SharedQueues> queues_;        // from the first connection
    std::map<std::uint64_t, Endpoint> endpoints_; // by id

    std::unordered_map<std::uint32_t, Endpoint*> by_queue_pair_;
    std::map<PeerKey, Endpoint*> by_peer_;
    Endpoint* last_found_ = nullptr;
    std::uint64_t last_id_ = 0;
    std::size_t lane_count_ = 0;
    std::size_t attached_count_ = 0; // of the endpoints that use queues_
    std::uint32_t polls_ = 0;

    std::optional<Link> link_; // while it is up
    std::optional<Address> address_;
    bool has_moved_ = false; // peers may know an address that no longer holds
    std::string trouble_;
    Nanos reopen_at_ = never;                         // set while the device is lost
    Nanos recheck_at_ = never, recheck_interval_ = 0; // while the link is down
    Nanos shrink_at_ = 0;
    // What the control thread is doing for the port itself.
    bool is_reopening_ = false, is_making_queues_ = false, is_surveying_ = false, survey_is_stale_ = false;
    bool queues_used_ = false;
    int polled_in_passing_ = 0; // poll_until_empty() made upcalls, which progress must own up to
    bool has_news_ = false;
    bool has_timers_ = false;
};

} // namespace shunt::openib
