// Moving data over a connection.
#include "mca/btl/sm/endpoint.hpp"

#include "framework/util/text.hpp"
#include "mca/btl/sm/sm.hpp"

namespace shunt::btl::sm {

// A fence would cost the processor more than the send, so only the compiler is kept from reading the peer's wishes
// first. The peer allows for that: after changing them it looks once more, a millisecond or more later.
inline void Endpoint::tell_of_fragment() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!their_port_->is_polling.load(std::memory_order_relaxed)) [[unlikely]] {
        ring_doorbell();
    }
}

inline void Endpoint::tell_of_room() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (their_port_->wants_room.load(std::memory_order_relaxed)) [[unlikely]] {
        their_port_->wants_room.store(false, std::memory_order_relaxed);
        ring_doorbell();
    }
}

[[gnu::noinline]] void Endpoint::ring_doorbell() {
    if (stage_ == Stage::joined) {
        Doorbell& doorbell = their_segment_.doorbell();
        doorbell.rung.fetch_or(bit(their_port_index_));
        std::uint32_t sleep = doorbell.sleep.load();
        if (sleep == 0 || wake_up_is_due_) return;
        if (send_note(ControlMessage::Kind::wake_up) == 0)
            doorbell.sleep.compare_exchange_strong(sleep, 0);
        else
            want_note(wake_up_is_due_);
    } else if (stage_ == Stage::awaiting_answer && !wake_up_is_due_) {
        // A peer that has yet to attach looks at the ring when it does. Of two exchanges, one sees the other.
        PeerState absent = PeerState::absent;
        if (port_.peer.compare_exchange_strong(absent, PeerState::absent)) return;
        if (send_note(ControlMessage::Kind::wake_up) != 0) want_note(wake_up_is_due_);
    }
}

[[gnu::noinline]] bool Endpoint::make_room(std::size_t header_length, std::size_t length) {
    if (!sender_.make_room(header_length, length)) {
        blocked_ = {header_length, length};
        btl_.list_as_blocked(*this);
        return false;
    }
    blocked_.reset();
    if (!is_hot_) count_cold_fragments(1);
    return true;
}

shunt_btl_result Endpoint::send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                                void*) {
    if (header_length + length > slot_room || !sender_.has_free_slot())
        return send_long(header, header_length, payload, length);
    sender_.write_short(header, header_length, payload, length);
    tell_of_fragment();
    return SHUNT_BTL_DONE;
}

// Or a short one for which room must be made. It is apart so that send() has no registers to save.
[[gnu::noinline]] shunt_btl_result Endpoint::send_long(const void* header, std::size_t header_length,
                                                       const void* payload, std::size_t length) {
    if (!sender_.fits(header_length, length) && !make_room(header_length, length)) return SHUNT_BTL_AGAIN;
    if (header_length + length <= slot_room)
        sender_.write_short(header, header_length, payload, length);
    else
        sender_.write_long(header, header_length, payload, length);
    tell_of_fragment();
    return SHUNT_BTL_DONE;
}

shunt_btl_result Endpoint::reserve(std::size_t header_length, std::size_t length, void*& payload) {
    if (header_length + length <= slot_room) return SHUNT_BTL_DECLINED;
    if (!sender_.fits(header_length, length) && !make_room(header_length, length)) return SHUNT_BTL_AGAIN;
    payload = sender_.place_for(header_length, length);
    return payload ? SHUNT_BTL_DONE : SHUNT_BTL_DECLINED;
}

int Endpoint::receive() {
    if (failed_) return 0;
    const int fragments = receiver_->receive(
        [deliver = btl_.host.received, lane = lane_](auto... fragment) { deliver(lane, fragment...); },
        [this](auto... chunk) { return single_copy_ && single_copy_->take_chunk(chunk...); });
    if (fragments == RingReceiver::overwritten) [[unlikely]] {
        fail(SHUNT_BTL_BROKEN, "its shared memory has been overwritten");
        return 1;
    }
    if (fragments == 0) return 0;
    sender_.end_burst();
    if (is_hot_)
        fragments_ += static_cast<std::uint32_t>(fragments);
    else
        count_cold_fragments(static_cast<std::uint32_t>(fragments));
    tell_of_room();
    return fragments;
}

int Endpoint::answer_doorbell() {
    if (stage_ == Stage::awaiting_answer) btl_.poll_socket_next();
    if (stage_ != Stage::joined || !is_open()) return 0;
    last_heard_ = btl_.epoch();
    if (peer_has_detached()) {
        fail_after_last_fragment("closed by the peer");
        return 1;
    }
    if (is_hot_ && !is_cooling_) port_.is_polling.store(true, std::memory_order_relaxed);
    const int fragments = receive();
    if (fragments == RingReceiver::most_fragments_at_once) segment_.doorbell().rung.fetch_or(bit(port_index_));
    return fragments;
}

void Endpoint::fail_after_last_fragment(const char* detail) {
    while (receiver_ && is_open() && receive() != 0) continue;
    fail(SHUNT_BTL_BROKEN, detail);
}

void Endpoint::count_cold_fragments(std::uint32_t fragments) {
    if (std::exchange(counted_since_, btl_.epoch()) != btl_.epoch()) fragments_ = 0;
    fragments_ += fragments;
    if (fragments_ >= Sm::fragments_that_heat && stage_ == Stage::joined && !failed_) btl_.offer_heat(*this);
}

// A send can bring this about while nobody polls, so the peer is not told until it next rings the doorbell.
void Endpoint::heat() {
    is_hot_ = true;
    is_cooling_ = false;
    written_before_ = sender_.fragments_written();
    sender_.keep_ring(true);
}

// The peer is told one call before the polling ends, since it may miss the change for a moment.
bool Endpoint::stays_hot(std::uint32_t least_fragments) {
    const std::uint32_t written = sender_.fragments_written();
    const std::uint32_t read = std::exchange(fragments_, 0);
    if (read != 0) last_heard_ = btl_.epoch();
    const bool is_busy = read + written - std::exchange(written_before_, written) >= least_fragments;
    if (!std::exchange(is_cooling_, !is_busy) || is_busy) {
        if (is_cooling_) ask_for_doorbell();
        return true;
    }
    is_hot_ = false;
    sender_.keep_ring(false);
    if (has_news()) segment_.doorbell().rung.fetch_or(bit(port_index_));
    return false;
}

bool Endpoint::ask_for_doorbell() {
    return port_.is_polling.load(std::memory_order_relaxed) && port_.is_polling.exchange(false);
}

bool Endpoint::ask_for_room() {
    return !port_.wants_room.exchange(true);
}

SingleCopy& Endpoint::single_copy() {
    if (!single_copy_) {
        single_copy_ =
            std::make_unique<SingleCopy>(segment_.copy_table(port_index_), their_segment_.copy_table(their_port_index_),
                                         peer, receiver_->ring_size(), btl_.shares_copies);
    }
    return *single_copy_;
}

// A key is the range's address, its length, and its number.
shunt_btl_result Endpoint::expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure) {
    if (!btl_.single_copy) return SHUNT_BTL_DECLINED;
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    const std::uint64_t number = exposures_.add(address, length);
    key = {{address, length, number}};
    exposure = reinterpret_cast<void*>(number);
    ++btl_.exposures;
    btl_.list_as_copying(*this);
    return SHUNT_BTL_DONE;
}

void Endpoint::withdraw(void* exposure) {
    exposures_.remove(reinterpret_cast<std::uintptr_t>(exposure));
    --btl_.exposures;
}

shunt_btl_result Endpoint::read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                                void* token) {
    if (!btl_.single_copy || offset > key.words[1] || length > key.words[1] - offset) return SHUNT_BTL_DECLINED;
    if (failed_ || stage_ != Stage::joined) return SHUNT_BTL_AGAIN;
    if (!single_copy().is_permitted()) return SHUNT_BTL_DECLINED;
    if (!single_copy_->start_read(
            {destination, key.words[2], key.words[0] + offset, length, token, btl_.exposures != 0}))
        return SHUNT_BTL_AGAIN;
    btl_.list_as_copying(*this);
    return SHUNT_BTL_PENDING;
}

bool Endpoint::is_copying() const {
    return !failed_ && (is_reading() || (!exposures_.empty() && btl_.shares_copies));
}

int Endpoint::copy() {
    if (failed_ || stage_ != Stage::joined) return 0;
    SingleCopy& copier = single_copy();
    bool copied = false;
    int error = copier.read_some(btl_.exposures != 0, copied);
    int events = copied ? 1 : 0;
    while (void* token = error == 0 ? copier.take_finished(error) : nullptr) {
        btl_.host.completed(lane_, token);
        ++events;
    }
    if (error != 0) {
        fail(SHUNT_BTL_BROKEN, error == ESRCH
                                   ? "the process is gone"
                                   : "cannot copy a message between the two processes: " + error_text(error) +
                                         ". If both buffers are valid, use --mca btl_sm_single_copy 0");
        return 1;
    }
    if (!exposures_.empty() && copier.help(exposures_, sender_, events == 0)) {
        if (!is_hot_) count_cold_fragments(1);
        tell_of_fragment();
        tell_of_room();
        ++events;
    }
    return events;
}

} // namespace shunt::btl::sm
