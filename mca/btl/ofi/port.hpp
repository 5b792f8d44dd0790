// One domain, as a module of the BTL: its libfabric endpoints, and the connections that run over them.
#pragma once

#include <memory>
#include <vector>

#include "mca/btl/ofi/address.hpp"
#include "mca/btl/ofi/endpoint.hpp"

namespace shunt::btl::ofi {

class Port final : Messenger::Listener {
public:
    // Adds its descriptors to `epoll`. Throws Error.
    Port(const Settings& settings, Device device, int epoll);

    const shunt_btl_module& module() const { return module_; }
    const Device& device() const { return device_; }
    const Address& address() const { return address_; }
    // Tells shunt_rails what the provider has granted.
    void describe_grants();

    Endpoint& connect(const Address& peer, shunt_btl_lane* lane);
    bool has_endpoints() const { return endpoints_.size() != free_slots_.size(); }

    // Returns the number of events. Unless it is `thorough`, it leaves out what seldom has work.
    int progress(bool thorough);
    bool run_timers(Nanos now);
    // As in btl.h.
    int prepare_to_sleep();
    void stop_accepting() { is_accepting_ = false; }
    // Whether the last messages may still be on their way.
    bool is_sending() const { return messenger_.is_sending(); }

    // For its endpoints.
    const Settings& settings() const { return settings_; }
    const shunt_btl_host& host() const { return settings_.host; }
    const std::string& name() const { return address_.name; }
    Messenger& messenger() { return messenger_; }
    RemoteReads& reads() { return reads_; }
    std::uint16_t window() const { return window_; }
    Nanos clock() const { return clock_; }
    void remove(Endpoint& endpoint);
    // An endpoint may have something to report.
    void note_news() { has_news_ = true; }
    // The host was told AGAIN, and no descriptor will say when there is room.
    void note_refusal() { has_refused_ = true; }
    // An endpoint owes the host `closed`.
    void note_closing() { has_closing_ = true; }

private:
    void on_message(std::span<const std::byte> message) override;
    void on_send_failure(ConnectionId sender, const std::string& cause) override;
    void on_queue_failure(const std::string& cause) override;
    void answer_stranger(const Header& header, std::span<const std::byte> body);

    Endpoint* find(ConnectionId id) const;
    Endpoint& add(std::string_view peer_name);
    void share_out_window();
    int report();

    const Settings& settings_;
    Device device_;
    shunt_btl_module module_;
    Domain domain_;
    Messenger messenger_;
    Address address_;
    RemoteReads reads_;

    std::vector<std::unique_ptr<Endpoint>> endpoints_; // by the low bits of their ids
    std::vector<std::uint32_t> free_slots_;
    std::uint64_t next_serial_;
    std::uint16_t window_ = least_window;
    bool has_news_ = false, has_closing_ = false, has_refused_ = false, is_accepting_ = true;
    Nanos clock_ = 0, last_tick_ = 0;
};

} // namespace shunt::btl::ofi
