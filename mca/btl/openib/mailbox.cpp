#include "mca/btl/openib/mailbox.hpp"

#include <cstring>
#include <utility>

namespace shunt::openib {
namespace {

constexpr std::uint32_t queue_key = 0x53'48'55'4e; // with the top bit clear, or it would need privileges
constexpr std::uint32_t receive_slots = 128, send_slots = 64;
constexpr std::size_t slot_size = sizeof(ibv_grh) + sizeof(Datagram); // the device puts a route header first

void enter_state(ibv_qp* pair, ibv_qp_state state, ibv_qp_attr attributes = {}, int mask = 0) {
    attributes.qp_state = state;
    check(ibv_modify_qp(pair, &attributes, mask | IBV_QP_STATE), "prepare the datagram queue pair");
}

void discard_completions(ibv_cq* queue) {
    for (ibv_wc completion{}; ibv_poll_cq(queue, 1, &completion) > 0;) continue;
}

} // namespace

Mailbox::Mailbox(std::shared_ptr<const Adapter> adapter, const Link& link)
    : adapter_(std::move(adapter)),
      link_(link),
      slots_(adapter_, receive_slots + send_slots, slot_size),
      routes_(*adapter_),
      sent_(adapter_->create_completion_queue(send_slots)),
      received_(adapter_->create_completion_queue(receive_slots)) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = sent_.get();
    wanted.recv_cq = received_.get();
    wanted.cap = {.max_send_wr = send_slots, .max_recv_wr = receive_slots, .max_send_sge = 1, .max_recv_sge = 1};
    wanted.qp_type = IBV_QPT_UD;
    wanted.sq_sig_all = 1;
    pair_.reset(created(ibv_create_qp(adapter_->domain(), &wanted), "create a datagram queue pair"));
    reset_queue_pair(link.partition.index);
}

void Mailbox::move_to(const Link& link) {
    forget_routes();
    if (std::exchange(link_, link).partition != link.partition) restart();
}

void Mailbox::restart() {
    ++restarts_pending_;
    sends_finished_ = sends_posted_;
    const std::shared_ptr<Mailbox> self = shared_from_this();
    adapter_->control().post([self, index = link_.partition.index] { self->reset_queue_pair(index); },
                             [self](std::future<void> outcome) {
                                 --self->restarts_pending_;
                                 try {
                                     outcome.get();
                                 } catch (const VerbsError&) {
                                     self->failure_ = std::current_exception();
                                 }
                             });
}

void Mailbox::reset_queue_pair(std::uint16_t partition_index) {
    enter_state(pair_.get(), IBV_QPS_RESET);
    discard_completions(sent_.get());
    discard_completions(received_.get());

    ibv_qp_attr attributes{};
    attributes.pkey_index = partition_index;
    attributes.port_num = adapter_->port();
    attributes.qkey = queue_key;
    enter_state(pair_.get(), IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (std::uint32_t slot = 0; slot < receive_slots; ++slot) post_receive(slot);
    if (!request_notification()) throw VerbsError("ask for notice of datagrams", EIO);
    enter_state(pair_.get(), IBV_QPS_RTR);
    enter_state(pair_.get(), IBV_QPS_RTS, {}, IBV_QP_SQ_PSN);
}

void Mailbox::send(const Address& to, const Datagram& datagram) {
    if (restarts_pending_ == 0) reap_sends();
    if (restarts_pending_ != 0) return;
    ibv_ah* route = routes_.find(link_, to.location);
    if (!route || sends_posted_ - sends_finished_ == send_slots) return;

    std::byte* slot = slots_.at(receive_slots + sends_posted_ % send_slots);
    std::memcpy(slot, &datagram, sizeof datagram);
    ibv_sge part = gather(slot, sizeof datagram, slots_.key());
    ibv_send_wr request{.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND}, *refused = nullptr;
    request.wr.ud = {route, to.mailbox, queue_key};
    check(ibv_post_send(pair_.get(), &request, &refused), "send a datagram");
    ++sends_posted_;
}

std::optional<Datagram> Mailbox::receive() {
    if (failure_) std::rethrow_exception(failure_);
    if (sends_finished_ != sends_posted_) reap_sends(); // a failed send may have stopped the queue pair
    if (restarts_pending_ != 0) return std::nullopt;
    if (sends_finished_ == sends_posted_) routes_.sweep();
    for (ibv_wc completion{}; ibv_poll_cq(received_.get(), 1, &completion) > 0;) {
        if (completion.status != IBV_WC_SUCCESS) {
            restart();
            break;
        }
        const std::optional<Datagram> datagram =
            parse_datagram(slots_.at(completion.wr_id) + sizeof(ibv_grh), completion.byte_len - sizeof(ibv_grh));
        post_receive(completion.wr_id);
        if (datagram) return datagram;
    }
    return std::nullopt;
}

void Mailbox::post_receive(std::uint64_t slot) {
    ibv_sge part = gather(slots_.at(slot), slot_size, slots_.key());
    ibv_recv_wr request{.wr_id = slot, .sg_list = &part, .num_sge = 1}, *refused = nullptr;
    check(ibv_post_recv(pair_.get(), &request, &refused), "post a buffer for datagrams");
}

void Mailbox::reap_sends() {
    for (ibv_wc completion{}; ibv_poll_cq(sent_.get(), 1, &completion) > 0; ++sends_finished_)
        if (completion.status != IBV_WC_SUCCESS) return restart();
}

} // namespace shunt::openib
