#include "mca/btl/ofi/port.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>

namespace shunt::btl::ofi {
namespace {

constexpr unsigned slot_bits = 24;
constexpr std::size_t overhead = sizeof(Header) + SHUNT_BTL_MAX_HEADER;
// ofi_rxm and cxi send this much at once, and make a rendezvous of their own for more.
constexpr std::size_t usual_message_size = 16 << 10;
// Over TCP. With the provider's header this fills two of the kernel's largest packets, and spills into no third.
constexpr std::size_t socket_message_size = 126 << 10;
// Receive buffers are used in turn, so more than a cache holds would only be slower.
constexpr std::size_t usual_receive_memory = 2 << 20;
constexpr std::uint32_t assumed_speed = 1000;
// A longer gap between ticks means that this process did not run, and is not held against a peer.
constexpr Nanos longest_tick = 50 * millisecond;
constexpr int polling_interval_ms = 1, safety_interval_ms = 10;

std::uint32_t max_payload_of(const Settings& settings, const Device& device) {
    const fi_ep_attr& endpoint = *device.info->ep_attr;
    const bool is_socket =
        device.provider.runs_over_tcp && (endpoint.protocol != FI_PROTO_RXM || device.raises_eager_limit());
    const std::size_t wanted = settings.max_send_size != 0 ? settings.max_send_size + overhead
                               : is_socket                 ? socket_message_size
                                                           : usual_message_size;
    const std::size_t granted = std::min(wanted, endpoint.max_msg_size);
    if (granted < SHUNT_BTL_MIN_PAYLOAD + overhead) {
        throw Error(Status::failed, format("the provider's messages hold %zu bytes, and Shunt needs %zu", granted,
                                           SHUNT_BTL_MIN_PAYLOAD + overhead));
    }
    return granted - overhead;
}

std::size_t receive_buffers_of(const Settings& settings, const shunt_btl_module& module) {
    const std::size_t fitting = usual_receive_memory / (module.max_payload + overhead);
    return settings.receive_buffers != 0 ? settings.receive_buffers : std::clamp<std::size_t>(fitting, 8, 128);
}

// In Mbit/s.
std::uint32_t speed_of(const Device& device) {
    const fid_nic* nic = device.info->nic;
    if (nic && nic->link_attr && nic->link_attr->speed >= 1'000'000) return nic->link_attr->speed / 1'000'000;
    int speed = 0;
    if (device.interface) std::ifstream("/sys/class/net/" + device.interface->name + "/speed") >> speed;
    return speed > 0 ? speed : assumed_speed;
}

// Of two devices of one speed, the one nearer to this rank's cores is preferred.
shunt_btl_module module_of(const Settings& settings, const Device& device) {
    const std::uint32_t speed = speed_of(device);
    const auto far = static_cast<std::uint32_t>(settings.host.distance(&settings.host, device.hardware.c_str()));
    return {device.name.c_str(), device.exclusivity, speed - std::min(far, speed / 100),
            max_payload_of(settings, device), settings.eager_limit};
}

std::string names_of(std::uint64_t bits, std::initializer_list<std::pair<std::uint64_t, const char*>> known) {
    std::vector<std::string> names;
    for (const auto& [bit, name] : known) {
        if ((bits & bit) != 0) names.emplace_back(name);
    }
    return names.empty() ? "none" : join(names, " ");
}

} // namespace

Port::Port(const Settings& settings, Device device, int epoll)
    : settings_(settings),
      device_(std::move(device)),
      module_(module_of(settings, device_)),
      domain_(*device_.info, settings.host.job_size,
              settings.uses_wait_fd && device_.provider.wakeup != Wakeup::polling, epoll),
      messenger_(domain_, module_.max_payload + overhead, receive_buffers_of(settings, module_), *this),
      address_(device_, messenger_.endpoint().name()),
      reads_(domain_, settings, device_),
      next_serial_(random_bits()) {}

void Port::describe_grants() {
    const fi_info& info = *device_.info;
    const auto tell = [&](const char* name, const std::string& value) { describe(host(), device_.name, name, value); };
    const std::uint32_t version = library().version();
    tell("provider",
         format("%s, of libfabric %u.%u", info.fabric_attr->prov_name, FI_MAJOR(version), FI_MINOR(version)));
    tell("fabric", info.fabric_attr->name ? info.fabric_attr->name : "unnamed");
    tell("modes", names_of(info.mode, {{FI_CONTEXT, "FI_CONTEXT"},
                                       {FI_CONTEXT2, "FI_CONTEXT2"},
                                       {FI_ASYNC_IOV, "FI_ASYNC_IOV"},
                                       {FI_RX_CQ_DATA, "FI_RX_CQ_DATA"}}));
    tell("registration modes", names_of(info.domain_attr->mr_mode, {{FI_MR_LOCAL, "FI_MR_LOCAL"},
                                                                    {FI_MR_ENDPOINT, "FI_MR_ENDPOINT"},
                                                                    {FI_MR_PROV_KEY, "FI_MR_PROV_KEY"},
                                                                    {FI_MR_VIRT_ADDR, "FI_MR_VIRT_ADDR"},
                                                                    {FI_MR_ALLOCATED, "FI_MR_ALLOCATED"}}));
    tell("remote reads", device_.has_remote_reads() ? "yes" : "no");
    tell("inject bytes", std::to_string(info.tx_attr->inject_size));
    tell("largest message", std::to_string(info.ep_attr->max_msg_size));
    tell("receive buffers", format("%zu of %u bytes", messenger_.receive_buffers(), module_.max_payload));
    tell("address bytes", std::to_string(name().size()));
    tell("progress", info.domain_attr->data_progress == FI_PROGRESS_AUTO ? "automatic" : "manual");
    tell("waiting", messenger_.endpoint().has_descriptor() ? "on a descriptor" : "by polling");
}

Endpoint* Port::find(ConnectionId id) const {
    const std::size_t slot = id & ((1U << slot_bits) - 1);
    Endpoint* endpoint = slot < endpoints_.size() ? endpoints_[slot].get() : nullptr;
    return endpoint && endpoint->id() == id ? endpoint : nullptr;
}

// The serial number starts at random, so a message for a closed connection fits no other, even in a new process.
Endpoint& Port::add(std::string_view peer_name) {
    if (free_slots_.empty()) {
        endpoints_.emplace_back();
        free_slots_.push_back(endpoints_.size() - 1);
    }
    const std::uint32_t slot = free_slots_.back();
    const ConnectionId id = ConnectionId{1} << 63 | next_serial_++ << slot_bits | slot;
    Destination& peer = messenger_.destination(peer_name);
    endpoints_[slot] = std::make_unique<Endpoint>(*this, id, peer);
    free_slots_.pop_back();
    ++peer.connections;
    share_out_window();
    return *endpoints_[slot];
}

void Port::remove(Endpoint& endpoint) {
    reads_.release(endpoint);
    Destination& peer = endpoint.peer();
    if (--peer.connections == 0 && std::exchange(peer.is_suspect, false)) messenger_.forget(peer);
    const auto slot = static_cast<std::uint32_t>(endpoint.id() & ((1U << slot_bits) - 1));
    endpoints_[slot].reset();
    free_slots_.push_back(slot);
    share_out_window();
}

// What finds no receive buffer waits in the provider's memory, so the windows shrink as the connections multiply.
void Port::share_out_window() {
    const std::size_t connections = std::max<std::size_t>(endpoints_.size() - free_slots_.size(), 1);
    window_ = std::clamp<std::size_t>(messenger_.receive_buffers() / connections, least_window, settings_.credits);
}

Endpoint& Port::connect(const Address& peer, shunt_btl_lane* lane) {
    Endpoint& endpoint = add(peer.name);
    endpoint.connect(lane);
    return endpoint;
}

void Port::on_message(std::span<const std::byte> message) {
    Header header;
    if (message.size() < sizeof header) [[unlikely]]
        return;
    std::memcpy(&header, message.data(), sizeof header);
    const std::span body = message.subspan(sizeof header);
    Endpoint* endpoint = find(header.connection);
    if (!endpoint || !endpoint->on_message(header, body)) [[unlikely]]
        answer_stranger(header, body);
}

// For a message that belongs to no live connection. Only one with a Greeting says whom to answer.
void Port::answer_stranger(const Header& header, std::span<const std::byte> body) {
    if (header.kind != Kind::connect && header.kind != Kind::accept && header.kind != Kind::probe) return;
    const std::optional<Greeted> greeting = Greeted::parse(body);
    if (!greeting || !is_accepting_) return;
    if (header.kind == Kind::connect) return add(greeting->name).accept(header, greeting->number);
    Buffer* buffer = messenger_.next_buffer();
    if (!buffer) return;
    const Header reset{.connection = greeting->number, .kind = Kind::reset};
    std::memcpy(buffer->data, &reset, sizeof reset);
    messenger_.send(messenger_.destination(greeting->name), 0, sizeof reset);
}

void Port::on_send_failure(ConnectionId sender, const std::string& cause) {
    Endpoint* endpoint = find(sender);
    if (!endpoint) return;
    endpoint->peer().is_suspect = true;
    endpoint->fail(cause);
}

void Port::on_queue_failure(const std::string& cause) {
    for (const auto& endpoint : endpoints_) {
        if (endpoint) endpoint->fail(cause);
    }
}

int Port::report() {
    has_news_ = has_closing_ = false;
    int events = 0;
    for (const auto& endpoint : endpoints_) events += endpoint && endpoint->report();
    return events;
}

int Port::progress(bool thorough) {
    int events = messenger_.progress();
    if (thorough || reads_.is_busy() || has_refused_) events += reads_.progress();
    has_refused_ = false;
    return has_news_ || has_closing_ ? events + report() : events;
}

bool Port::run_timers(Nanos now) {
    progress(true);
    clock_ += std::clamp<Nanos>(now - std::exchange(last_tick_, now), 0, longest_tick);
    // If this has cost a message, its sender's probes find that out.
    while (const std::optional<std::string> failure = messenger_.endpoint().take_internal_failure())
        settings_.log(1, device_.name + ": the provider reports: " + *failure);
    messenger_.expire_backlogs(now - settings_.connect_timeout);
    bool is_running = reads_.run_timers(now) || has_closing_;
    for (const auto& endpoint : endpoints_) is_running |= endpoint && endpoint->run_timers(clock_);
    if (has_news_ || has_closing_) report();
    return is_running;
}

int Port::prepare_to_sleep() {
    messenger_.post_receives();
    if (has_news_ || !messenger_.endpoint().prepare_to_sleep() || !reads_.prepare_to_sleep()) return 0;
    if (has_refused_ || messenger_.has_backlog() || !messenger_.endpoint().has_descriptor()) return polling_interval_ms;
    return device_.provider.wakeup == Wakeup::descriptor && !reads_.is_busy() ? -1 : safety_interval_ms;
}

} // namespace shunt::btl::ofi
