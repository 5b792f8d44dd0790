#include "mca/btl/openib/adapter.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "framework/util/status.hpp"

namespace shunt::openib {
namespace {

constexpr std::uint8_t hop_limit = 64;
constexpr int most_reads_served = 16;
constexpr int most_gids = 256; // a path has eight bits for the index

Owned<ibv_context> open_device(const std::string& name) {
    const Owned<ibv_device*> list(created(ibv_get_device_list(nullptr), "list the RDMA devices"));
    for (ibv_device** device = list.get(); *device; ++device)
        if (name == ibv_get_device_name(*device))
            return Owned<ibv_context>(created(ibv_open_device(*device), "open the device"));
    throw VerbsError("open the device", ENODEV);
}

void make_non_blocking(int fd) {
    if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) check(errno, "make a descriptor non-blocking");
}

Network network_of(const ibv_port_attr& port, const ibv_gid_entry& gid) {
    if (port.link_layer != IBV_LINK_LAYER_ETHERNET) return Network::infiniband;
    return gid.gid_type == IBV_GID_TYPE_ROCE_V2 ? Network::roce_v2 : Network::roce_v1;
}

std::byte* map_memory(std::size_t length) {
    void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) check(errno, "allocate eager buffers");
    madvise(memory, length, MADV_DONTFORK);
    return static_cast<std::byte*>(memory);
}

// For before libibverbs first lists the devices. A host without verbs keeps its environment as it is.
void prepare_environment() {
    if (access("/sys/class/infiniband_verbs", F_OK) != 0) return;
    // Otherwise the objects of a device that was unbound refuse to be destroyed, and leak.
    setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
    // With this, mlx5 takes no locks, and aborts if the control thread destroys a queue pair while the engine polls.
    unsetenv("MLX5_SINGLE_THREADED");
}

const char* objection_to(const ibv_device& device) {
    if (device.transport_type == IBV_TRANSPORT_IB) return "";
    if (device.transport_type == IBV_TRANSPORT_IWARP) return "it is an iWARP device, which has no datagrams";
    return "it is neither InfiniBand nor RoCE; the ofi transport drives such devices, EFA among them";
}

// Entry by entry, as ibv_query_gid_table covers all ports at once and cannot return more than 65,535 bytes.
std::vector<ibv_gid_entry> read_gids(ibv_context* context, int port, const ibv_port_attr& attributes) {
    std::vector<ibv_gid_entry> table;
    for (int index = 0; index < std::min(attributes.gid_tbl_len, most_gids); ++index) {
        ibv_gid_entry entry{};
        const int error = ibv_query_gid_ex(context, port, index, &entry, 0);
        if (error == 0)
            table.push_back(entry);
        else if (error != ENODATA)
            throw VerbsError("read the GID table", error);
    }
    return table;
}

ibv_port_attr query(ibv_context* context, int port) {
    ibv_port_attr attributes{};
    check(ibv_query_port(context, port, &attributes), "query the port");
    return attributes;
}

// In switchdev mode a device has a further port for each virtual function, up to hundreds. Those have no GID, whereas a
// RoCE port has at least the one that follows from its MAC address.
bool is_representor(ibv_context* context, int port) {
    try {
        const ibv_port_attr attributes = query(context, port);
        return attributes.link_layer == IBV_LINK_LAYER_ETHERNET && read_gids(context, port, attributes).empty();
    } catch (const VerbsError&) { // which is no reason to do without the ports before it
        return true;
    }
}

ibv_mr* register_memory(ibv_pd* domain, const void* data, std::size_t length, unsigned access, const char* action) {
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    return created(ibv_reg_mr_iova2(domain, const_cast<void*>(data), length, address, access), action);
}

struct Region {
    std::shared_ptr<const Adapter> adapter;
    Owned<ibv_mr> handle;
};

} // namespace

std::map<std::string, std::string> list_devices() {
    prepare_environment();
    std::map<std::string, std::string> devices;
    const Owned<ibv_device*> list(ibv_get_device_list(nullptr));
    for (ibv_device** device = list.get(); device && *device; ++device)
        devices[ibv_get_device_name(*device)] = objection_to(**device);
    return devices;
}

PortCount count_ports(const std::string& device) {
    const Owned<ibv_context> context = open_device(device);
    ibv_device_attr limits{};
    check(ibv_query_device(context.get(), &limits), "query the device");
    for (int port = 2; port <= limits.phys_port_cnt; ++port)
        if (is_representor(context.get(), port)) return {port - 1, limits.phys_port_cnt};
    return {limits.phys_port_cnt, limits.phys_port_cnt};
}

Adapter::Adapter(const std::string& device, int port, const Settings& settings, ControlThread& control)
    : settings_(settings), control_(control), port_(port), context_(open_device(device)) {
    check(ibv_query_device(context_.get(), &limits_), "query the device");
    if (limits_.max_srq == 0) throw VerbsError("use a shared receive queue", EOPNOTSUPP);
    domain_.reset(created(ibv_alloc_pd(context_.get()), "allocate a protection domain"));
    channel_.reset(created(ibv_create_comp_channel(context_.get()), "create a completion channel"));
    make_non_blocking(event_fd());
    make_non_blocking(completion_fd());
}

std::uint8_t Adapter::reads_served() const {
    return std::min(limits_.max_qp_rd_atom, most_reads_served);
}

std::string Adapter::driver() const {
    std::error_code error;
    const std::filesystem::path link = std::filesystem::path(context_->device->ibdev_path) / "device/driver";
    const std::filesystem::path driver = std::filesystem::read_symlink(link, error);
    return error ? "software" : driver.filename().string();
}

std::vector<Event> Adapter::take_events() const {
    std::vector<Event> events;
    for (ibv_async_event raw{}; ibv_get_async_event(context_.get(), &raw) == 0; ibv_ack_async_event(&raw)) {
        Event& event = events.emplace_back(Event{raw.event_type});
        switch (raw.event_type) {
        case IBV_EVENT_CQ_ERR: event.queue = raw.element.cq; break;
        case IBV_EVENT_SRQ_ERR: event.queue = raw.element.srq; break;
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
        case IBV_EVENT_QP_LAST_WQE_REACHED: event.queue_pair = raw.element.qp->qp_num; break;
        default: event.port = raw.element.port_num;
        }
    }
    // When the driver lets go of a device, reading fails for good.
    if (errno != EAGAIN && errno != EINTR) events.push_back({IBV_EVENT_DEVICE_FATAL});
    return events;
}

ibv_port_attr Adapter::query_port() const {
    return query(context_.get(), port_);
}

Link Adapter::link_of(const ibv_port_attr& port) const {
    if (port.state == IBV_PORT_INIT) throw std::runtime_error("the port waits for a subnet manager");
    if (port.state != IBV_PORT_ACTIVE && port.state != IBV_PORT_ACTIVE_DEFER) throw std::runtime_error("port down");

    const std::vector<ibv_gid_entry> table = read_gids(context_.get(), port_, port);
    const ibv_gid_entry* gid = choose_gid(table, port_, settings_.gid_index);
    if (!gid && settings_.gid_index >= 0)
        throw Error(Status::bad_input,
                    format("the port has no GID %d: correct btl_openib_gid_index", settings_.gid_index));
    if (!gid) throw std::runtime_error("the port has no GID: give its network interface an address");

    Link link;
    std::memcpy(link.location.gid.data(), gid->gid.raw, link.location.gid.size());
    link.location.lid = port.lid;
    link.location.network = network_of(port, *gid);
    link.location.needs_global_route =
        link.location.network != Network::infiniband || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
    link.gid_index = gid->gid_index;
    link.mtu = port.active_mtu;
    link.partition = partition_of(port);
    link.max_message = port.max_msg_sz;
    return link;
}

Partition Adapter::partition_of(const ibv_port_attr& port) const {
    if (port.link_layer == IBV_LINK_LAYER_ETHERNET) return {};
    std::vector<std::uint16_t> table;
    for (int index = 0; index < port.pkey_tbl_len; ++index) {
        __be16 key = 0;
        table.push_back(ibv_query_pkey(context_.get(), port_, index, &key) == 0 ? ntohs(key) : 0);
        // Each entry is a file to read, and the first is usually the one.
        if (index == 0 && settings_.partition_key == 0 && is_full_member(table[0])) break;
    }
    if (const std::optional<Partition> partition = choose_partition(table, settings_.partition_key)) return *partition;
    if (settings_.partition_key == 0) throw std::runtime_error("the subnet manager has put the port in no partition");
    throw Error(Status::bad_input,
                format("the port is not in partition %#x: correct btl_openib_pkey", settings_.partition_key));
}

ibv_ah_attr Adapter::path(const Link& link, const Location& to) const {
    ibv_ah_attr path{};
    path.dlid = to.lid;
    path.sl = settings_.service_level;
    path.port_num = port_;
    if (link.location.needs_global_route || to.needs_global_route) {
        path.is_global = 1;
        std::memcpy(path.grh.dgid.raw, to.gid.data(), to.gid.size());
        path.grh.sgid_index = link.gid_index;
        path.grh.hop_limit = hop_limit;
        path.grh.traffic_class = settings_.traffic_class;
    }
    return path;
}

Owned<ibv_cq> Adapter::create_completion_queue(std::uint32_t entries) const {
    ibv_cq* queue = ibv_create_cq(context_.get(), static_cast<int>(entries), nullptr, channel_.get(), 0);
    return Owned<ibv_cq>(created(queue, "create a completion queue"));
}

bool Adapter::consume_notifications() const {
    bool any = false;
    ibv_cq* queue = nullptr;
    for (void* unused = nullptr; ibv_get_cq_event(channel_.get(), &queue, &unused) == 0; any = true)
        ibv_ack_cq_events(queue, 1);
    return any;
}

Registration Adapter::pin(const void* data, std::size_t length, unsigned access) const {
    Owned<ibv_mr> handle(register_memory(domain(), data, length, access, "register memory"));
    const std::shared_ptr<Region> region = control_.share<Region>(Region{shared_from_this(), std::move(handle)});
    return {region, region->handle.get()};
}

// Nothing is read before its completion, so the device may reorder its writes, which some hosts need for speed.
PinnedBuffers::PinnedBuffers(std::shared_ptr<const Adapter> adapter, std::size_t count, std::size_t size)
    : adapter_(std::move(adapter)),
      count_(count),
      size_(size),
      memory_(map_memory(count * size), Unmap{count * size}),
      region_(register_memory(adapter_->domain(), memory_.get(), count * size,
                              IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING, "register eager buffers")) {}

// Memory that the device would not let go of stays mapped, so that nothing else is ever put where it may write.
PinnedBuffers::~PinnedBuffers() {
    if (!is_gone(ibv_dereg_mr(region_))) std::ignore = memory_.release();
}

void PinnedBuffers::Unmap::operator()(std::byte* memory) const {
    munmap(memory, length);
}

} // namespace shunt::openib
