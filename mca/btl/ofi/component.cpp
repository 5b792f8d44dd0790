// The ofi plugin: opens a port on each chosen domain of libfabric, and presents them through btl.h.
#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>
#include <cstdlib>

#include "mca/btl/ofi/port.hpp"

namespace shunt::btl::ofi {
namespace {

// A poll can be a system call, so a port with no connection gets only one in so many.
constexpr unsigned polls_per_idle_poll = 64;
constexpr Nanos longest_farewell = 100 * millisecond;

// ofi_rxm reads its limit as an endpoint opens, and both ends must agree on it. So it is set only meanwhile, and other
// users of libfabric in this process keep their own.
class RaisedEagerLimit {
public:
    explicit RaisedEagerLimit(const Device& device) : is_set_(device.raises_eager_limit() && !std::getenv(variable)) {
        if (is_set_) setenv(variable, std::to_string(2 * largest_send_size).c_str(), 0);
    }
    ~RaisedEagerLimit() {
        if (is_set_) unsetenv(variable);
    }
    RaisedEagerLimit(const RaisedEagerLimit&) = delete;
    RaisedEagerLimit& operator=(const RaisedEagerLimit&) = delete;

private:
    static constexpr const char* variable = "FI_OFI_RXM_EAGER_LIMIT";
    bool is_set_;
};

class Btl : public Adapter<Btl, Endpoint> {
public:
    // Throws Error, with Status::bad_input if the job should stop.
    explicit Btl(const shunt_btl_host& host);
    Btl(const Btl&) = delete;
    Btl& operator=(const Btl&) = delete;
    ~Btl();

    std::size_t write_address(std::uint32_t module, void* out) { return ports_[module]->address().write(out); }
    std::uint32_t rate_reach(std::uint32_t module, const shunt_btl_peer& peer) {
        return ofi::rate_reach(ports_[module]->device(), ports_[module]->address(), peer);
    }
    Endpoint* dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane);
    int poll();
    bool run_timers(Nanos now);
    int arm();

private:
    void open_ports(Discovery& discovery);

    Settings settings_;
    Descriptor epoll_;
    std::vector<std::unique_ptr<Port>> ports_;
    std::vector<const shunt_btl_module*> modules_;
    unsigned polls_until_thorough_ = 0;
};

Btl::Btl(const shunt_btl_host& host) : settings_(host) {
    Discovery discovery(settings_);
    // Ranks on one host have shared memory, so the fabric can wait until the job meets another.
    if (!discovery.was_asked_for() && job_is_on_one_host(host) && !wants_descriptions(host)) {
        flags = SHUNT_BTL_THIS_HOST_ONLY;
        return;
    }
    try {
        open_ports(discovery);
    } catch (const Error& error) {
        // The user or the hardware has asked for this BTL, and the job would otherwise be slow for no visible reason.
        settings_.warn_for_host(format("not used: %s. --mca btl ^ofi does without it", error.what()));
        throw;
    }
    for (const auto& port : ports_) {
        modules_.push_back(&port->module());
        if (wants_descriptions(host)) port->describe_grants();
    }
    modules = modules_.data();
    module_count = modules_.size();
    wait_fd = epoll_.get();
    const auto checks_data = [](const auto& port) {
        return port->device().provider.has_end_to_end_crc || port->device().is_loopback();
    };
    if (std::ranges::all_of(ports_, checks_data)) flags |= SHUNT_BTL_CHECKS_DATA;
    if (discovery.keeps_to_this_host()) flags |= SHUNT_BTL_THIS_HOST_ONLY;
}

void Btl::open_ports(Discovery& discovery) {
    epoll_.reset(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll_) throw Error(Status::no_resources, "cannot create an epoll descriptor: " + error_text(errno));
    std::vector<std::string> failures;
    for (Device& device : discovery.find_devices()) {
        const std::string name = device.name;
        try {
            const RaisedEagerLimit limit(device);
            ports_.push_back(std::make_unique<Port>(settings_, std::move(device), epoll_.get()));
        } catch (const Error& error) {
            discovery.skip(name, error.what());
            failures.push_back(discovery.skipped().back());
        }
    }
    if (ports_.empty()) throw Error(Status::failed, join(failures.empty() ? discovery.skipped() : failures, "; "));
    for (const std::string& failure : failures) settings_.warn_for_host("left out " + failure);
}

// Closing a libfabric endpoint discards what it has not yet sent, such as the last acknowledgement of the job.
Btl::~Btl() {
    const Nanos deadline = monotonic_now() + longest_farewell;
    for (const auto& port : ports_) port->stop_accepting();
    while (std::ranges::any_of(ports_, &Port::is_sending) && monotonic_now() < deadline) {
        for (const auto& port : ports_) port->progress(false);
        sched_yield();
    }
}

Endpoint* Btl::dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane) {
    if (const std::optional<Address> theirs = Address::parse(peer)) return &ports_[module]->connect(*theirs, lane);
    errno = EADDRNOTAVAIL;
    return nullptr;
}

int Btl::poll() {
    const bool thorough = polls_until_thorough_-- == 0 || std::ranges::none_of(ports_, &Port::has_endpoints);
    if (thorough) polls_until_thorough_ = polls_per_idle_poll;
    int events = 0;
    for (const auto& port : ports_) {
        if (thorough || port->has_endpoints()) events += port->progress(thorough);
    }
    return events;
}

bool Btl::run_timers(Nanos now) {
    bool is_running = false;
    for (const auto& port : ports_) is_running |= port->run_timers(now);
    return is_running;
}

int Btl::arm() {
    polls_until_thorough_ = 0;
    int shortest = -1;
    for (const auto& port : ports_) {
        const int limit = port->prepare_to_sleep();
        if (limit >= 0 && (shortest < 0 || limit < shortest)) shortest = limit;
    }
    return shortest;
}

} // namespace
} // namespace shunt::btl::ofi

const shunt_component* shunt_component_v1() {
    using namespace shunt::btl::ofi;
    static const shunt_btl_component component{{SHUNT_BTL_VERSION, sizeof(shunt_btl_component), "btl", "ofi",
                                                "Slingshot, EFA, Omni-Path and other fabrics, through libfabric",
                                                parameters, std::size(parameters), why_unused_by_default},
                                               Btl::open};
    return &component.base;
}
