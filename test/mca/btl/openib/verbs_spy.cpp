#include "test/mca/btl/openib/verbs_spy.hpp"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "framework/util/clock.hpp"

// The real function of the same name.
#define REAL(name, version) reinterpret_cast<decltype(&(name))>(dlvsym(RTLD_NEXT, #name, version))
#define INTERPOSED extern "C" __attribute__((visibility("default")))

shunt::test::VerbsSpy shunt::test::spy;

namespace {

using shunt::test::spy;

// How a device differs from Soft-RoCE. Paths that start with providers/ or libibverbs/ are rdma-core's, and the others
// are under Linux's drivers/.
struct Model {
    std::string_view name;
    unsigned refuses_inline_above = ~0U, grants_inline_up_to = ~0U;
    std::uint8_t speed = 0, width = 0; // as in ibv_port_attr
    std::uint8_t ports = 0;
    std::uint16_t partition_keys[4] = {}; // a device that has any is InfiniBand
    ibv_transport_type transport = IBV_TRANSPORT_IB;
};

constexpr std::uint8_t gigabits_25 = 32, gigabits_100 = 128, one_lane = 1, four_lanes = 2;

constexpr Model models[] = {
    {.name = "rxe"},
    // Two of its cards: for the fabric at 400 Gbit/s, and for management at 25. infiniband/hw/mlx5/main.c gives
    // Ethernet speeds in these terms. A command that the firmware does not answer waits for MLX5_TO_CMD_MS, 60 s, in
    // net/ethernet/mellanox/mlx5/core/lib/tout.c, which is what DEVICE.hung and the spy's switches stand for.
    {.name = "mlx5", .speed = gigabits_100, .width = four_lanes},
    {.name = "mlx5-management", .speed = gigabits_25, .width = one_lane},
    // infiniband/hw/mlx5/ib_rep.c makes each representor a port of one device. fill_attr_out in libibverbs/cmd_ioctl.h
    // then refuses a buffer for the GIDs of all ports, as it does here.
    {.name = "mlx5-switchdev", .ports = 130},
    // The subnet manager has made the port a limited member of the default partition.
    {.name = "mlx5-partitioned", .partition_keys = {0x7fff, 0, 0x8005, 0x8002}},
    // rvt_create_qp in infiniband/sw/rdmavt/qp.c, which qib shares, succeeds and grants nothing inline.
    {.name = "hfi1", .grants_inline_up_to = 0, .partition_keys = {0x8001, 0x7fff}},
    // get_max_inline_data in providers/hns/hns_roce_u_verbs.c clamps it to HNS_ROCE_V2_MAX_SQ_INLINE, which is in
    // infiniband/hw/hns/hns_roce_hw_v2.h.
    {.name = "hns", .grants_inline_up_to = 32},
    // providers/irdma/uverbs.c fails with EINVAL above IRDMA_MAX_INLINE_DATA_SIZE, which is in providers/irdma/user.h.
    {.name = "irdma", .refuses_inline_above = 101},
    // infiniband/hw/efa/efa_main.c gives it the node type RDMA_NODE_UNSPECIFIED.
    {.name = "efa", .transport = IBV_TRANSPORT_UNSPECIFIED},
};

// One opening of a device.
struct Device {
    ibv_context_ops real{};
    decltype(verbs_context::query_port) real_query_port = nullptr;
    const Model* model = nullptr;
    std::set<ibv_qp*> pairs;                     // under the mutex
    std::atomic<bool> is_limited_member = false; // by its datagram queue pair's key
    std::atomic<bool> dead = false, hung = false;
    bool overrun = false;
};

std::mutex mutex;
std::map<ibv_context*, Device> devices;

Device& device_of(ibv_context* context) {
    const std::lock_guard lock(mutex);
    return devices.at(context);
}

std::string fault_file(ibv_device* device, const char* fault) {
    const char* folder = std::getenv("VERBS_SPY");
    return folder ? std::string(folder) + "/" + ibv_get_device_name(device) + "." + fault : "";
}

bool is_asked_for(ibv_device* device, const char* fault) {
    return access(fault_file(device, fault).c_str(), F_OK) == 0;
}

const Model& model_of(ibv_device* device) {
    std::string name = "rxe";
    std::ifstream(fault_file(device, "model")) >> name;
    const Model* model = std::ranges::find(models, name, &Model::name);
    if (model == std::end(models)) std::abort();
    return *model;
}

// Waits for as long as the firmware would.
void run_command(ibv_context* context) {
    if (gettid() == getpid()) ++spy.commands_on_main_thread;
    while (spy.holds_commands || (device_of(context).hung && is_asked_for(context->device, "hung"))) usleep(20'000);
}

int refuse_command() {
    ++spy.commands_refused;
    return ETIMEDOUT;
}

void announce(ibv_context* context, const char* what) {
    dprintf(STDERR_FILENO, "spy: %s: %s\n", ibv_get_device_name(context->device), what);
}

void kill_device(ibv_context* context, Device& device) {
    const std::lock_guard lock(mutex);
    device.dead = true;
    device.hung = false;
    ibv_qp_attr stopped{.qp_state = IBV_QPS_ERR};
    for (ibv_qp* pair : device.pairs) REAL(ibv_modify_qp, "IBVERBS_1.1")(pair, &stopped, IBV_QP_STATE);
    announce(context, "fatal");
}

bool shrink_completion_queue(ibv_context* context, const Device& device) {
    const std::lock_guard lock(mutex);
    for (ibv_qp* pair : device.pairs) {
        if (pair->qp_type != IBV_QPT_RC || ibv_resize_cq(pair->recv_cq, 1) != 0) continue;
        announce(context, "completion queue shrunk");
        return true;
    }
    return false;
}

// The first half is known to be in when its last bytes have changed.
bool read_first_half(const Device& device, ibv_qp* pair, ibv_send_wr request, std::uint32_t half) {
    constexpr char mark[] = "not yet arrived";
    ibv_sge part{request.sg_list->addr, half, request.sg_list->lkey};
    char* end = reinterpret_cast<char*>(part.addr) + half - sizeof mark;
    std::memcpy(end, mark, sizeof mark);
    request.sg_list = &part;
    request.send_flags = 0;
    if (ibv_send_wr* refused = nullptr; device.real.post_send(pair, &request, &refused) != 0) return false;
    for (const shunt::Nanos end_of_patience = shunt::monotonic_now() + 30 * shunt::second;
         shunt::monotonic_now() < end_of_patience; usleep(1000)) {
        if (std::memcmp(end, mark, sizeof mark) != 0) return true;
    }
    return false;
}

int post_read(const Device& device, ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
    const std::string script = fault_file(pair->context->device, "cut"), claimed = script + ".claimed";
    const std::uint32_t length = request->sg_list->length, half = length / 2;
    if (length < 32768 || std::rename(script.c_str(), claimed.c_str()) != 0)
        return device.real.post_send(pair, request, refused);

    unsetenv("LD_PRELOAD"); // a shell cannot load this library if it was built with a sanitizer
    const bool has_half = read_first_half(device, pair, *request, half);
    if (!has_half) std::rename(claimed.c_str(), script.c_str()); // the lane failed by itself, so take another read
    const bool struck = has_half && std::system(("sh " + claimed).c_str()) == 0;
    announce(pair->context, struck ? "cut in the middle of a read" : "could not cut a read");
    ibv_sge rest{request->sg_list->addr + half, length - half, request->sg_list->lkey};
    ibv_send_wr second = *request;
    second.sg_list = &rest;
    second.wr.rdma.remote_addr += half;
    return device.real.post_send(pair, &second, refused);
}

int post_datagram(const Device& device, ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
    ibv_send_wr copy = *request;
    const long number = spy.datagrams++;
    if (device.is_limited_member || (number < 64 && (spy.lost_datagrams >> number & 1) != 0))
        copy.wr.ud.remote_qkey = 1; // which the receiver drops
    return device.real.post_send(pair, &copy, refused);
}

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
    const Device& device = device_of(pair->context);
    if (device.dead) return EIO;
    if (device.hung) return 0;
    if (pair->qp_type == IBV_QPT_UD) return post_datagram(device, pair, request, refused);
    if (request->opcode == IBV_WR_RDMA_READ) return post_read(device, pair, request, refused);
    ++spy.doorbells;
    for (const ibv_send_wr* each = request; each; each = each->next) {
        ++(each->opcode == IBV_WR_RDMA_WRITE ? spy.probes : spy.sends);
        if (each->opcode != IBV_WR_RDMA_WRITE && (each->send_flags & IBV_SEND_SIGNALED) != 0) ++spy.signalled_sends;
        if ((each->send_flags & IBV_SEND_INLINE) == 0) continue;
        ++spy.inline_sends;
        unsigned length = 0;
        for (int i = 0; i < each->num_sge; ++i) length += each->sg_list[i].length;
        if (length > device.model->grants_inline_up_to) return EINVAL;
    }
    return device.real.post_send(pair, request, refused);
}

int post_shared_receive(ibv_srq* queue, ibv_recv_wr* request, ibv_recv_wr** refused) {
    ++spy.calls_posting_receives;
    for (const ibv_recv_wr* each = request; each; each = each->next) ++spy.receives;
    return device_of(queue->context).real.post_srq_recv(queue, request, refused);
}

int poll_queue(ibv_cq* queue, int count, ibv_wc* completions) {
    const Device& device = device_of(queue->context);
    return device.hung || spy.hides_completions ? 0 : device.real.poll_cq(queue, count, completions);
}

int query_port(ibv_context* context, std::uint8_t /*port*/, ibv_port_attr* attributes, std::size_t size) {
    run_command(context);
    ++spy.port_queries;
    const Device& device = device_of(context);
    if (const int error = device.real_query_port(context, 1, attributes, size)) return error;
    const Model& model = *device.model;
    if (model.speed != 0) {
        attributes->active_speed = model.speed;
        attributes->active_width = model.width;
    }
    if (model.partition_keys[0] != 0) {
        attributes->link_layer = IBV_LINK_LAYER_INFINIBAND;
        attributes->flags |= IBV_QPF_GRH_REQUIRED; // since the packets are still those of RoCE
        attributes->pkey_tbl_len = std::size(model.partition_keys);
    }
    return 0;
}

bool is_port_event(const ibv_async_event& event) {
    return event.event_type == IBV_EVENT_PORT_ACTIVE || event.event_type == IBV_EVENT_GID_CHANGE;
}

} // namespace

INTERPOSED ibv_device** ibv_get_device_list(int* count) {
    ibv_device** list = REAL(ibv_get_device_list, "IBVERBS_1.1")(count);
    for (ibv_device** device = list; device && *device; ++device)
        (*device)->transport_type = model_of(*device).transport;
    return list;
}

INTERPOSED ibv_context* ibv_open_device(ibv_device* device) {
    if (is_asked_for(device, "fatal") || is_asked_for(device, "hung")) {
        errno = EIO;
        return nullptr;
    }
    ibv_context* context = REAL(ibv_open_device, "IBVERBS_1.1")(device);
    if (!context) return nullptr;
    const std::lock_guard lock(mutex);
    devices.erase(context);
    Device& opened = devices[context];
    opened.model = &model_of(device);
    opened.real = context->ops;
    opened.real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
    context->ops.post_send = post_send;
    context->ops.post_srq_recv = post_shared_receive;
    context->ops.poll_cq = poll_queue;
    return context;
}

INTERPOSED int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
    run_command(context);
    const int error = REAL(ibv_query_device, "IBVERBS_1.1")(context, attributes);
    if (const std::uint8_t ports = device_of(context).model->ports) attributes->phys_port_cnt = ports;
    return error;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): this is what ibv_query_gid_ex calls
INTERPOSED int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                                 uint32_t flags, size_t size) {
    static const auto real = REAL(_ibv_query_gid_ex, "IBVERBS_1.11");
    return port == 1 ? real(context, port, index, entry, flags, size) : ENODATA;
}

INTERPOSED int ibv_query_pkey(ibv_context* context, uint8_t port, int index, __be16* key) {
    const Model& model = *device_of(context).model;
    if (model.partition_keys[0] == 0) return REAL(ibv_query_pkey, "IBVERBS_1.1")(context, port, index, key);
    *key = htons(model.partition_keys[index]);
    return 0;
}

INTERPOSED int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    static const auto real = REAL(ibv_get_async_event, "IBVERBS_1.1");
    Device& device = device_of(context);
    if (!device.dead && is_asked_for(context->device, "hung")) {
        if (!device.hung.exchange(true)) announce(context, "hung");
    } else if (device.hung || (!device.dead && is_asked_for(context->device, "fatal"))) {
        kill_device(context, device);
        *event = {.event_type = IBV_EVENT_DEVICE_FATAL};
        return 0;
    }
    device.overrun =
        is_asked_for(context->device, "overrun") && (device.overrun || shrink_completion_queue(context, device));
    int result = 0;
    while ((result = real(context, event)) == 0 && spy.hides_port_events && is_port_event(*event))
        ibv_ack_async_event(event);
    return result;
}

INTERPOSED ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* user, ibv_comp_channel* channel, int vector) {
    run_command(context);
    return REAL(ibv_create_cq, "IBVERBS_1.1")(context, entries, user, channel, vector);
}

INTERPOSED int ibv_destroy_cq(ibv_cq* queue) {
    run_command(queue->context);
    return REAL(ibv_destroy_cq, "IBVERBS_1.1")(queue);
}

INTERPOSED ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
    run_command(domain->context);
    Device& device = device_of(domain->context);
    if (device.dead || wanted->cap.max_inline_data > device.model->refuses_inline_above) {
        errno = device.dead ? EIO : EINVAL;
        return nullptr;
    }
    ibv_qp* pair = REAL(ibv_create_qp, "IBVERBS_1.1")(domain, wanted);
    if (!pair) return nullptr;
    wanted->cap.max_inline_data = std::min(wanted->cap.max_inline_data, device.model->grants_inline_up_to);
    const std::lock_guard lock(mutex);
    device.pairs.insert(pair);
    ++spy.queue_pairs;
    ++spy.queue_pairs_made;
    if (pair->qp_type == IBV_QPT_UD) spy.newest_datagram_pair = pair;
    return pair;
}

INTERPOSED ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* path) {
    while (spy.holds_routes) usleep(1000);
    ++spy.routes_made;
    return REAL(ibv_create_ah, "IBVERBS_1.1")(domain, path);
}

INTERPOSED int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
    run_command(pair->context);
    Device& device = device_of(pair->context);
    if (device.dead) return EIO;
    if (spy.fails_teardown && attributes->qp_state == IBV_QPS_ERR) return refuse_command();
    ibv_qp_attr passed = *attributes;
    if ((mask & IBV_QP_PKEY_INDEX) != 0 && device.model->partition_keys[0] != 0) {
        device.is_limited_member = (device.model->partition_keys[passed.pkey_index] & 0x8000) == 0;
        passed.pkey_index = 0;
    }
    return REAL(ibv_modify_qp, "IBVERBS_1.1")(pair, &passed, mask);
}

INTERPOSED int ibv_destroy_qp(ibv_qp* pair) {
    run_command(pair->context);
    if (spy.fails_teardown) return refuse_command();
    Device& device = device_of(pair->context);
    {
        const std::lock_guard lock(mutex);
        device.pairs.erase(pair);
    }
    const int error = REAL(ibv_destroy_qp, "IBVERBS_1.1")(pair);
    if (error == 0) --spy.queue_pairs;
    return error;
}

INTERPOSED ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* data, size_t length, uint64_t address, unsigned access) {
    static const auto real = REAL(ibv_reg_mr_iova2, "IBVERBS_1.8");
    run_command(domain->context);
    ibv_mr* region = real(domain, data, length, address, access);
    if (!region) return nullptr;
    ++spy.registrations;
    ++spy.registrations_made;
    spy.pinned_bytes += static_cast<long>(length);
    return region;
}

INTERPOSED int ibv_dereg_mr(ibv_mr* region) {
    static const auto real = REAL(ibv_dereg_mr, "IBVERBS_1.1");
    run_command(region->context);
    if (spy.fails_teardown) return refuse_command();
    const auto length = static_cast<long>(region->length);
    if (const int error = real(region)) return error;
    --spy.registrations;
    spy.pinned_bytes -= length;
    return 0;
}
