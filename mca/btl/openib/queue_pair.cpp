#include "mca/btl/openib/queue_pair.hpp"

#include <tuple>

namespace shunt::openib {
namespace {

constexpr std::uint32_t depth_beyond_credits = 32; // for reads, control messages and sends not yet known to be done
constexpr std::uint8_t retry_for_ever = 7;         // a receiver with no buffer is slow or stopped, not unreachable
constexpr std::uint8_t not_ready_delay = 14;       // code for 1.28 ms

} // namespace

QueuePair::Capacity QueuePair::wanted(const Settings& settings) {
    return {settings.credits + depth_beyond_credits, settings.max_inline};
}

// No attribute tells how much a device takes inline. Some refuse too much, and others succeed and grant less.
QueuePair::QueuePair(std::shared_ptr<const SharedQueues> queues) : queues_(std::move(queues)) {
    const Adapter& adapter = queues_->adapter();
    Capacity asked = wanted(adapter.settings());
    asked.depth = std::min<std::uint32_t>(asked.depth, adapter.limits().max_qp_wr);
    for (;; asked.inline_bytes /= 2) {
        ibv_qp_init_attr attributes{};
        attributes.send_cq = attributes.recv_cq = queues_->completion_queue();
        attributes.srq = queues_->receive_queue();
        attributes.cap = {.max_send_wr = asked.depth, .max_send_sge = 2, .max_inline_data = asked.inline_bytes};
        attributes.qp_type = IBV_QPT_RC;
        handle_ = ibv_create_qp(adapter.domain(), &attributes);
        if (!handle_ && asked.inline_bytes != 0 && errno != ETIMEDOUT && errno != EIO) continue;
        pair_.reset(created(handle_, "create a queue pair"));
        granted_ = {std::min(asked.depth, attributes.cap.max_send_wr),
                    std::min(asked.inline_bytes, attributes.cap.max_inline_data)};
        return;
    }
}

void QueuePair::connect(const Link& link, const Terminal& local, const Address& peer, const Terminal& remote) {
    const Adapter& adapter = queues_->adapter();
    ibv_qp_attr attributes{};
    attributes.pkey_index = link.partition.index;
    attributes.port_num = adapter.port();
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE; // for probes; no memory is writable
    enter_state(IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

    attributes.ah_attr = adapter.path(link, peer.location);
    attributes.path_mtu = static_cast<ibv_mtu>(std::min(link.mtu, peer.mtu));
    attributes.dest_qp_num = remote.queue_pair;
    attributes.rq_psn = remote.first_packet;
    attributes.max_dest_rd_atomic = adapter.reads_served();
    attributes.min_rnr_timer = not_ready_delay;
    enter_state(IBV_QPS_RTR, attributes,
                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                    IBV_QP_MIN_RNR_TIMER);

    attributes.timeout = adapter.settings().ack_timeout;
    attributes.retry_cnt = adapter.settings().retry_count;
    attributes.rnr_retry = retry_for_ever;
    attributes.sq_psn = local.first_packet;
    attributes.max_rd_atomic = std::min<int>(adapter.limits().max_qp_init_rd_atom, peer.reads_served);
    enter_state(IBV_QPS_RTS, attributes,
                IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool QueuePair::stop() {
    ibv_qp_attr stopped{.qp_state = IBV_QPS_ERR};
    const bool has_stopped = pair_ && ibv_modify_qp(pair_.get(), &stopped, IBV_QP_STATE) == 0;
    has_tried_to_stop_ = true;
    return has_stopped;
}

bool QueuePair::destroy() {
    if (pair_ && is_gone(ibv_destroy_qp(pair_.get()))) std::ignore = pair_.release();
    return !pair_;
}

void QueuePair::enter_state(ibv_qp_state state, ibv_qp_attr& attributes, int mask) {
    attributes.qp_state = state;
    check(ibv_modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE), "connect a queue pair");
}

} // namespace shunt::openib
