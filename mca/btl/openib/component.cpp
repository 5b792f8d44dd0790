// The openib plugin: finds the ports, and presents them through btl.h.
#include <sys/epoll.h>

#include <algorithm>
#include <cstring>

#include "framework/util/descriptor.hpp"
#include "framework/util/status.hpp"
#include "mca/btl/adapter.hpp"
#include "mca/btl/openib/port.hpp"

namespace shunt::openib {
namespace {

constexpr const char* no_device =
    "this host has no InfiniBand or RoCE device (ibv_devices lists them; their drivers "
    "are in the package ibverbs-providers)";

constexpr int side_requests_per_look = 64;

bool has_usable(const std::map<std::string, std::string>& devices) {
    return std::ranges::any_of(devices, [](const auto& device) { return device.second.empty(); });
}

class Btl : public btl::Adapter<Btl, Endpoint> {
public:
    // Throws Error, with Status::bad_input if the job should stop.
    explicit Btl(const shunt_btl_host& host);

    std::size_t write_address(std::uint32_t module, void* bytes);
    std::uint32_t rate_reach(std::uint32_t module, const shunt_btl_peer& peer);
    Endpoint* dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane);
    int poll();
    bool run_timers(Nanos now);
    int arm();

private:
    void make_fork_safe() const;
    void open_side_channel();
    void add_ports(const std::string& device);
    void leave_out(const std::string& name, const std::string& reason);
    void fit_under_memlock();
    void read_side_channel();

    Environment environment_;
    Descriptor epoll_;
    std::vector<std::unique_ptr<Port>> ports_;
    std::vector<const shunt_btl_module*> modules_;
    std::vector<std::string> left_out_;
    bool may_have_slept_ = false;
    bool must_sweep_ = false;
};

Btl::Btl(const shunt_btl_host& host) : environment_(host) {
    const std::map<std::string, std::string> devices = list_devices();
    for (const auto& [device, objection] : devices)
        if (!objection.empty()) leave_out(device, objection);
    if (!has_usable(devices)) throw Error(Status::failed, no_device);
    make_fork_safe();
    environment_.memlock = memlock_limit();
    environment_.registrations.emplace(
        btl::RegistrationCache::Limits{environment_.settings.registration_cache_size.value_or(
            btl::RegistrationCache::default_bytes(host.local_size))});
    epoll_.reset(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll_) check(errno, "create an epoll descriptor");

    for (const auto& [device, objection] : devices)
        if (objection.empty()) add_ports(device);
    if (ports_.empty()) {
        const std::string reason = "no port is left to use: " + join(left_out_, "; ");
        if (!environment_.settings.included.empty()) environment_.warn_for_host(reason);
        throw Error(Status::failed, reason);
    }
    fit_under_memlock();
    open_side_channel();

    for (const std::unique_ptr<Port>& port : ports_) {
        port->start(modules_.size());
        modules_.push_back(&port->module());
    }
    for (const std::unique_ptr<Port>& port : ports_) port->update_exclusivity();
    modules = modules_.data();
    module_count = modules_.size();
    wait_fd = epoll_.get();
    flags = SHUNT_BTL_CHECKS_DATA; // the invariant CRC, which no switch recomputes
}

// Kernels before 5.12 would otherwise let a parent's pinned pages pass to its child at the next write.
void Btl::make_fork_safe() const {
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0)
        environment_.log(0,
                         "cannot make fork() safe, as memory was registered before MPI_Init: "
                         "set RDMAV_FORK_SAFE=1 in the environment");
}

void Btl::open_side_channel() {
    if (!environment_.settings.has_side_channel) return;
    try {
        watch(epoll_.get(), environment_.side_channel.emplace().wait_fd());
    } catch (const VerbsError& error) {
        environment_.side_channel.reset();
        environment_.log(1, format("has no side channel: %s", error.what()));
    }
}

void Btl::add_ports(const std::string& device) {
    const Settings& settings = environment_.settings;
    const char* filter =
        settings.included.empty() ? "it is in btl_openib_if_exclude" : "it is not in btl_openib_if_include";
    if (!settings.selects_any_of(device)) return leave_out(device, filter);

    try {
        const PortCount count = count_ports(device);
        for (int number = 1; number <= count.physical; ++number) {
            if (settings.selects(device, number))
                ports_.push_back(std::make_unique<Port>(environment_, device, number, epoll_.get()));
            else
                leave_out(format("%s:%d", device.c_str(), number), filter);
        }
        if (count.all > count.physical)
            leave_out(format("%s:%d-%d", device.c_str(), count.physical + 1, count.all),
                      "these ports have no GID, like the representors of a device in switchdev mode");
    } catch (const VerbsError& error) {
        leave_out(device, error.what());
    }
}

void Btl::leave_out(const std::string& name, const std::string& reason) {
    left_out_.push_back(name + ": " + reason);
    environment_.log(1, "left out " + left_out_.back());
    btl::describe(environment_.host, name, SHUNT_BTL_SKIPPED, reason);
}

// Eager buffers get half of what may be pinned, and large messages the rest. If that is very little, find out now
// whether a connection could ever be made.
void Btl::fit_under_memlock() {
    if (!environment_.memlock) return;
    environment_.buffer_budget = *environment_.memlock / 2 / ports_.size();
    if (environment_.buffer_budget >= SharedQueues::Sizes::smallest(environment_.settings).bytes()) return;
    try {
        const SharedQueues::Sizes sizes = SharedQueues::Sizes::smallest(environment_.settings);
        const PinnedBuffers trial(ports_.front()->adapter(), sizes.receive_buffers + sizes.send_buffers,
                                  sizes.buffer_size);
    } catch (const VerbsError& error) {
        const std::string reason = error.what() + environment_.memlock_advice();
        environment_.warn_for_host("not used: " + reason);
        for (const std::unique_ptr<Port>& port : ports_) leave_out(port->module().device, reason);
        throw Error(Status::no_resources, reason);
    }
}

std::size_t Btl::write_address(std::uint32_t module, void* bytes) {
    const Port& port = *ports_[module];
    if (!port.address()) return 0;
    std::memcpy(bytes, &*port.address(), sizeof(Address));
    return sizeof(Address);
}

std::uint32_t Btl::rate_reach(std::uint32_t module, const shunt_btl_peer& peer) {
    const std::optional<Address>& local = ports_[module]->address();
    const std::optional<Address> remote = parse_address(peer.address, peer.address_length);
    return local && remote ? affinity(*local, *remote) : 0;
}

Endpoint* Btl::dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane) {
    return &ports_[module]->connect(parse_address(peer.address, peer.address_length), lane);
}

void Btl::read_side_channel() {
    for (int count = 0; environment_.side_channel && count < side_requests_per_look; ++count) {
        const std::optional<Datagram> datagram = environment_.side_channel->receive();
        if (!datagram) return;
        if (datagram->kind != Datagram::Kind::request) continue;
        for (const std::unique_ptr<Port>& port : ports_) port->on_datagram(*datagram);
    }
}

// Reading the descriptors takes system calls, so a host that polls has that done only with each tick.
int Btl::poll() {
    const bool polled = !std::exchange(may_have_slept_, false) &&
                        std::any_of(ports_.begin(), ports_.end(), [](const auto& port) { return port->has_lanes(); });
    if (!polled) read_side_channel();
    int events = 0;
    for (const std::unique_ptr<Port>& port : ports_) events += polled ? port->progress() : port->look_around();
    return events;
}

bool Btl::run_timers(Nanos now) {
    must_sweep_ = environment_.registrations->sweep(now);
    read_side_channel();
    bool running = false;
    for (const std::unique_ptr<Port>& port : ports_) {
        port->look_around();
        running |= port->has_timers();
    }
    return running;
}

int Btl::arm() {
    may_have_slept_ = true;
    int shortest = must_sweep_ ? btl::RegistrationCache::sweep_milliseconds : -1;
    for (const std::unique_ptr<Port>& port : ports_)
        if (const int limit = port->prepare_to_sleep(); limit >= 0 && (shortest < 0 || limit < shortest))
            shortest = limit;
    return shortest;
}

const char* why_unavailable() {
    return has_usable(list_devices()) ? nullptr : no_device;
}

} // namespace
} // namespace shunt::openib

const shunt_component* shunt_component_v1() {
    using namespace shunt::openib;
    static const shunt_btl_component component{
        {SHUNT_BTL_VERSION, sizeof(shunt_btl_component), "btl", "openib", "InfiniBand and RoCE, through libibverbs",
         parameters().data(), parameters().size(), why_unavailable},
        Btl::open};
    return &component.base;
}
