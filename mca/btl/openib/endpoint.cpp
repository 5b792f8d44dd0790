#include "mca/btl/openib/endpoint.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "framework/util/assert.hpp"
#include "mca/btl/openib/port.hpp"

namespace shunt::openib {
namespace {

constexpr std::uint32_t signal_interval = 16;
constexpr std::uint32_t control_reserve = 2; // places in the send queue that fragments and reads leave free
constexpr Nanos probe_interval = 200 * millisecond;

// A send carries no header of ours, only immediate data. A control message has no bytes and needs no credit.
//
//                     31   24 23   21 20       8 7             0
//   fragment         |   0   | 0 0 L |  credits | header length |   L: it has used the sender's last credit
//   control message  |   0   | kind  |  count   |       0       |
constexpr unsigned count_shift = 8, kind_shift = 21;
constexpr std::uint32_t header_length_mask = (1U << count_shift) - 1;
constexpr std::uint32_t count_mask = (1U << (kind_shift - count_shift)) - 1;
constexpr std::uint32_t last_credit = 1U << kind_shift;
static_assert(SHUNT_BTL_MAX_HEADER <= header_length_mask);

constexpr const char* malformed = "the peer sent a malformed fragment";

enum KeyWord { key_address, key_remote };

std::string describe(const char* operation, const ibv_wc& completion) {
    if (completion.status == IBV_WC_RETRY_EXC_ERR)
        return format("%s: no answer from the peer's adapter, retries exceeded", operation);
    return format("%s: %s, vendor code %#x", operation, ibv_wc_status_str(completion.status), completion.vendor_err);
}

} // namespace

enum class Endpoint::Control : std::uint8_t {
    credits,   // you may send this many more fragments
    recall,    // give back the credits that you have beyond this many
    surrender, // the answer: this many will not be used
    fill,      // send this many fillers
    filler,
};

struct Endpoint::Fragment {
    const void* header;
    std::size_t header_length;
    const void* payload;
    std::size_t length;
};

Endpoint::Endpoint(Port& port, std::uint64_t id, const Address& peer) : port_(port), peer_(peer), local_{.id = id} {}

Endpoint::~Endpoint() {
    while (Work* work = work_.pop_front()) queues_->release(*work);
}

void Endpoint::attach(std::shared_ptr<SharedQueues> queues) {
    queues_ = std::move(queues);
    window_.emplace(queues_->credits());
    queues_->grow_for_credits();
}

void Endpoint::adopt(std::shared_ptr<QueuePair> pair, const Link& link) {
    pair_ = std::move(pair);
    handle_ = pair_->handle();
    depth_ = pair_->granted().depth;
    // hns takes no more inline than fits in one packet.
    inline_limit_ = std::min(pair_->granted().inline_bytes, bytes_of_mtu(std::min(link.mtu, peer_.mtu)));
    max_read_ = link.max_message;
    local_.queue_pair = handle_->qp_num;
    // Queue pair numbers are reused: a packet from the last connection must not fit this one.
    local_.first_packet = random_bits() & 0xffffff;
}

void Endpoint::meet(const Datagram& from_peer) {
    peer_ = from_peer.from;
    inline_limit_ = std::min(inline_limit_, bytes_of_mtu(peer_.mtu));
    remote_ = from_peer.terminal;
    credits_ = from_peer.credits;
}

void Endpoint::send_ready_to_use() {
    state_ = State::ready;
    owes_ready_to_use_ = true;
    send_what_is_due();
}

void Endpoint::close() {
    port_.close(*this);
}

shunt_btl_result Endpoint::begin_close() {
    return port_.begin_close(*this) ? SHUNT_BTL_DONE : SHUNT_BTL_PENDING;
}

shunt_btl_result Endpoint::send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                                void* /*token*/) {
    const Fragment fragment{header, header_length, payload, length};
    if (is_in_burst_) [[unlikely]] {
        is_in_burst_ = false;
        if (queues_->chain().length != 0) {
            const shunt_btl_result result = add_to_chain(fragment);
            post_chain();
            return result;
        }
    }
    return send_now(fragment);
}

// The first of a burst leaves at once, so that the wire is busy while the rest are copied.
shunt_btl_result Endpoint::send_more(const void* header, std::size_t header_length, const void* payload,
                                     std::size_t length, void* /*token*/) {
    const Fragment fragment{header, header_length, payload, length};
    if (!is_in_burst_) {
        const shunt_btl_result result = send_now(fragment);
        is_in_burst_ = result == SHUNT_BTL_DONE;
        return result;
    }
    const shunt_btl_result result = add_to_chain(fragment);
    is_in_burst_ = result == SHUNT_BTL_DONE;
    if (!is_in_burst_ || queues_->chain().length == SendChain::longest) post_chain();
    return result;
}

inline shunt_btl_result Endpoint::send_now(const Fragment& fragment) {
    const bool is_inline = fragment.header_length + fragment.length <= inline_limit_;
    Work* work = admit(!is_inline);
    if (!work) [[unlikely]]
        return SHUNT_BTL_AGAIN;

    ibv_sge parts[2];
    ibv_send_wr request; // not cleared, which would cost as much as filling it in
    request.sg_list = parts;
    request.opcode = IBV_WR_SEND_WITH_IMM;
    request.imm_data = immediate(fragment.header_length);
    if (is_inline) {
        parts[0] = gather(fragment.header, fragment.header_length, 0);
        parts[1] = gather(fragment.payload, fragment.length, 0);
        request.num_sge = fragment.length == 0 ? 1 : 2;
        request.send_flags = IBV_SEND_INLINE;
    } else {
        parts[0] = copy_in(*work, fragment);
        request.num_sge = 1;
        request.send_flags = 0;
    }
    track(*work, request, false);
    return post(request) ? SHUNT_BTL_DONE : SHUNT_BTL_AGAIN;
}

// Never inline, as the host's memory would then have to last until the chain is posted.
shunt_btl_result Endpoint::add_to_chain(const Fragment& fragment) {
    Work* work = admit(true);
    if (!work) return SHUNT_BTL_AGAIN;
    SendChain& chain = queues_->chain();
    const std::size_t place = chain.length++;
    chain.parts[place] = copy_in(*work, fragment);
    ibv_send_wr& request = chain.requests[place];
    request = {.sg_list = &chain.parts[place], .num_sge = 1, .opcode = IBV_WR_SEND_WITH_IMM};
    request.imm_data = immediate(fragment.header_length);
    track(*work, request, false);
    if (place != 0) chain.requests[place - 1].next = &request;
    return SHUNT_BTL_DONE;
}

void Endpoint::post_chain() {
    SendChain& chain = queues_->chain();
    if (std::exchange(chain.length, 0) != 0) post(chain.requests.front());
}

// Takes a credit and a Work for one fragment, or returns null.
inline Work* Endpoint::admit(bool with_buffer) {
    if (state_ != State::ready) [[unlikely]]
        return nullptr;
    if (credits_ == 0) [[unlikely]] {
        starved_ = true;
        return nullptr;
    }
    Work* work = take_work(with_buffer, control_reserve);
    if (work) [[likely]]
        --credits_;
    return work;
}

inline ibv_sge Endpoint::copy_in(const Work& work, const Fragment& fragment) {
    std::byte* buffer = work.buffer.data;
    std::memcpy(buffer, fragment.header, fragment.header_length);
    if (fragment.length != 0) std::memcpy(buffer + fragment.header_length, fragment.payload, fragment.length);
    return gather(buffer, fragment.header_length + fragment.length, work.buffer.key);
}

// Every fragment tops the peer's credits up, so traffic in both directions needs no messages for them.
inline std::uint32_t Endpoint::immediate(std::size_t header_length) {
    owes_ready_to_use_ = false;
    return htonl((credits_ == 0 ? last_credit : 0) | window_->top_up() << count_shift | header_length);
}

shunt_btl_result Endpoint::expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure) {
    if (length < port_.environment().settings.min_rdma_size) return SHUNT_BTL_DECLINED;
    Registration region = state_ == State::ready ? pin(data, length, IBV_ACCESS_REMOTE_READ) : nullptr;
    if (!region) return SHUNT_BTL_DECLINED;
    key = {};
    key.words[key_address] = reinterpret_cast<std::uintptr_t>(data);
    key.words[key_remote] = region->rkey;
    exposure = region.get();
    exposures_.emplace(exposure, std::move(region));
    return SHUNT_BTL_DONE;
}

void Endpoint::withdraw(void* exposure) {
    if (const auto found = exposures_.find(exposure); found != exposures_.end()) exposures_.erase(found);
    port_.await_unpinning();
}

bool Endpoint::withdraw_all() {
    return !std::exchange(exposures_, {}).empty();
}

shunt_btl_result Endpoint::read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                                void* token) {
    if (state_ != State::ready) return SHUNT_BTL_AGAIN;
    if (length == 0) return SHUNT_BTL_DONE;
    Work* work = take_work(false, control_reserve);
    if (!work) return SHUNT_BTL_AGAIN;
    work->destination = pin(destination, length, IBV_ACCESS_LOCAL_WRITE);
    if (!work->destination) {
        queues_->release(*work);
        return SHUNT_BTL_DECLINED;
    }
    work->token = token;

    // The peer's adapter checks the range against the registration.
    ibv_sge part = gather(destination, length, work->destination->lkey);
    ibv_send_wr request{.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_RDMA_READ};
    request.wr.rdma = {key.words[key_address] + offset, static_cast<std::uint32_t>(key.words[key_remote])};
    track(*work, request, true);
    if (!post(request)) {
        work->destination.reset(); // the host is told that nothing was taken
        return SHUNT_BTL_AGAIN;
    }
    last_read_ = work;
    return SHUNT_BTL_PENDING;
}

Registration Endpoint::pin(const void* data, std::size_t length, unsigned access) {
    return length == 0 || length > max_read_ ? nullptr : port_.pin(data, length, access);
}

void Endpoint::on_receive(const ibv_wc& completion) {
    if (state_ != State::ready && state_ != State::answering) return;
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]]
        return fail_for("receive", completion);

    const std::uint32_t word = ntohl(completion.imm_data);
    const std::size_t header_length = word & header_length_mask;
    const std::uint32_t count = word >> count_shift & count_mask;
    if (!(completion.wc_flags & IBV_WC_WITH_IMM) || header_length > SHUNT_BTL_MAX_HEADER ||
        header_length > completion.byte_len || (header_length != 0 && !window_->take_back(1))) [[unlikely]]
        return fail(malformed);

    if (state_ == State::answering) [[unlikely]] {
        state_ = State::ready;
        port_.hand_over(*this);
        if (!lane) return fail("not wanted");
    }
    if (header_length == 0) return on_control(static_cast<Control>(word >> kind_shift), count);

    credits_ += count;
    if (credits_ != 0) starved_ = false;
    if ((word & last_credit) != 0) [[unlikely]] {
        window_->widen();
        queues_->grow_for_credits();
    }
    const std::byte* fragment = queues_->fragment_of(completion);
    port_.environment().host.received(lane, fragment, header_length, fragment + header_length,
                                      completion.byte_len - header_length);
}

void Endpoint::on_control(Control kind, std::uint32_t count) {
    switch (kind) {
    case Control::credits:
        credits_ += count;
        if (credits_ != 0) starved_ = false;
        return;
    case Control::recall: recalled_to_ = count; return;
    case Control::surrender:
        if (!std::exchange(awaits_surrender_, false) || !window_->take_back(count)) break;
        return window_->rebalance();
    case Control::fill: fillers_owed_ = count; return;
    case Control::filler:
        if (fillers_awaited_ == 0) break;
        --fillers_awaited_;
        return;
    }
    fail(malformed);
}

// Requests finish in order, so this completion stands for all the unsignalled ones before it.
void Endpoint::on_work_finished(const ibv_wc& completion) {
    const Work& last = SharedQueues::work_of(completion);
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]]
        fail_for(last.destination ? "RDMA read" : "send", completion);

    for (const Work* finished = nullptr; finished != &last; --outstanding_) {
        Work& work = *work_.pop_front();
        const bool was_read = work.destination != nullptr;
        void* token = work.token;
        queues_->release(work);
        finished = &work;
        if (!was_read) [[likely]]
            continue;
        if (last_read_ == &work) last_read_ = nullptr;
        port_.await_unpinning();
        if (state_ == State::ready)
            port_.environment().host.completed(lane, token);
        else
            port_.note_news();
    }
}

void Endpoint::send_what_is_due() {
    if (state_ != State::ready) return;
    if ((window_->is_half_empty() || owes_ready_to_use_) && send_control(Control::credits, 0))
        owes_ready_to_use_ = false;
    if (recalled_to_) [[unlikely]] {
        const std::uint32_t surplus = credits_ - std::min(credits_, *recalled_to_);
        if (send_control(Control::surrender, surplus)) {
            credits_ -= surplus;
            recalled_to_.reset();
        }
    }
    while (fillers_owed_ != 0 && send_control(Control::filler, 0)) --fillers_owed_;
}

bool Endpoint::keep_moving(Nanos now) {
    window_->rebalance();
    send_what_is_due();
    if (window_->needs_recall() && !awaits_surrender_)
        awaits_surrender_ = send_control(Control::recall, window_->size());
    if (unsignalled_ != 0 && queues_->scarce()) probe();

    // With no credits nothing is sent, and a dead link would look like a peer that is merely not reading.
    if (!starved_) deadline = now + probe_interval;
    if (now >= deadline && outstanding_ == unsignalled_) {
        probe();
        deadline = now + probe_interval;
    }
    return starved_ || window_->granted() == 0 || owes_ready_to_use_ || recalled_to_ || fillers_owed_ != 0;
}

void Endpoint::give_up_unused() {
    window_->narrow_if_idle();
    if (unsignalled_ != 0 && queues_->has_extra_send_buffers()) probe(); // its completion frees their buffers
}

void Endpoint::ask_for_fillers(std::uint32_t count) {
    if (send_control(Control::fill, count)) fillers_awaited_ = count;
}

// A peer that has stopped sends nothing, and so is sent only a few of these. Credits are counted once there is room.
bool Endpoint::send_control(Control kind, std::uint32_t count) {
    Work* work = state_ == State::ready ? take_work(false, 0) : nullptr;
    if (!work) return false;
    if (kind == Control::credits) count = window_->top_up();
    SHUNT_ASSERT(count <= count_mask);
    ibv_send_wr request{.opcode = IBV_WR_SEND_WITH_IMM};
    request.imm_data = htonl(static_cast<std::uint32_t>(kind) << kind_shift | count << count_shift);
    track(*work, request, false);
    return post(request);
}

// A write of no bytes: the peer's adapter acknowledges it unaided, and it takes none of the peer's buffers.
void Endpoint::probe() {
    Work* work = state_ == State::ready ? take_work(false, 0) : nullptr;
    if (!work) return;
    ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
    track(*work, request, true);
    post(request);
}

void Endpoint::fail(std::string reason) {
    if (is_closing() || (state_ == State::failed && !failure_is_symptom_)) return;
    state_ = State::failed;
    failure_ = std::move(reason);
    failure_is_symptom_ = false;
    port_.note_news();
}

void Endpoint::fail_with_symptom(std::string symptom) {
    if (state_ == State::failed) return;
    fail(std::move(symptom));
    failure_is_symptom_ = true;
}

// A request is flushed because its queue pair had already stopped, and the reason for that comes as an event.
void Endpoint::fail_for(const char* operation, const ibv_wc& completion) {
    if (completion.status == IBV_WC_WR_FLUSH_ERR)
        fail_with_symptom(describe(operation, completion));
    else
        fail(describe(operation, completion));
}

Work* Endpoint::take_work(bool with_buffer, std::uint32_t keep_free) {
    return outstanding_ + keep_free < depth_ ? queues_->take_work(*this, with_buffer) : nullptr;
}

inline void Endpoint::track(Work& work, ibv_send_wr& request, bool must_signal) {
    ++outstanding_;
    if (must_signal || ++unsignalled_ == signal_interval || outstanding_ + control_reserve >= depth_ ||
        queues_->scarce()) {
        request.send_flags |= IBV_SEND_SIGNALED;
        unsignalled_ = 0;
    }
    request.wr_id = reinterpret_cast<std::uintptr_t>(&work);
    request.next = nullptr;
    work_.push_back(work);
}

bool Endpoint::post(ibv_send_wr& first) {
    SHUNT_ASSERT(queues_->chain().length == 0);
    ibv_send_wr* refused = nullptr;
    const int error = ibv_post_send(handle_, &first, &refused);
    if (error != 0) [[unlikely]]
        fail_with_symptom(VerbsError("post a request", error).what());
    return error == 0;
}

} // namespace shunt::openib
