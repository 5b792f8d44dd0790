// One end of a simulated connection.
#include <algorithm>
#include <cstring>
#include <utility>

#include "mca/bml/r2/core/frames.hpp"
#include "test/sim/network.hpp"

namespace shunt::sim {
namespace {

constexpr std::size_t longest_queue = 4;
constexpr std::size_t narrow_rails_limit = 1000;
constexpr Nanos slow_rails_time_per_byte = 1600; // 5 Mbit/s

std::vector<std::byte> copy_of(const void* data, std::size_t length) {
    const auto* bytes = static_cast<const std::byte*>(data);
    return {bytes, bytes + length};
}

} // namespace

const Rail& End::rail() const {
    return btl_.network.rails[btl_.sort][module_];
}

// A connection that crosses from one rail to another needs both, but of each only the link of the rank that is on it.
bool End::carries(int from, int to) const {
    if (btl_.network.silent_ranks.contains(from) != btl_.network.silent_ranks.contains(to)) return false;
    if (module_ == far_module_) return rail().carries(from, to);
    const auto serves = [=](const Rail& one, int rank) {
        return one.carries(from, to) || (one.fault == Rail::Fault::link_down && one.afflicted != rank);
    };
    return serves(rail(), btl_.host.rank) && serves(btl_.network.rails[btl_.sort][far_module_], peer_);
}

bool End::reaches_other() const {
    return carries(btl_.host.rank, peer_);
}

bool End::hears_other() const {
    return carries(peer_, btl_.host.rank);
}

bool End::suffers(Rail::Sickness sickness) const {
    return rail().sickness == sickness || btl_.network.rails[btl_.sort][far_module_].sickness == sickness;
}

bool End::is_too_long(std::size_t bytes) const {
    return bytes > narrow_rails_limit && suffers(Rail::Sickness::narrow);
}

// Whether the next fragment or read gets through now. A sick rail holds each one up at most once.
bool End::may_pass(std::size_t bytes) {
    World& world = btl_.world;
    if (is_too_long(bytes)) return false;
    if (held_until_ == never) {
        if (suffers(Rail::Sickness::slow)) {
            held_until_ = world.now + static_cast<Nanos>(bytes) * slow_rails_time_per_byte;
        } else if (suffers(Rail::Sickness::lossy) && world.dice.one_in(10)) {
            held_until_ = world.now + millisecond + world.dice.milliseconds_below(200);
            ++packets_resent_;
        }
        world.tally.held_up += held_until_ != never;
    }
    if (held_until_ != never && world.now < held_until_) return false;
    held_until_ = never;
    ++packets_sent_;
    return true;
}

// How much of its present fragment a slow rail has carried so far.
std::uint64_t End::bytes_under_way() const {
    if (held_until_ == never || outgoing_.empty() || !suffers(Rail::Sickness::slow) || !reaches_other()) return 0;
    const std::uint64_t bytes = outgoing_.front().payload.size();
    const Nanos time_left = std::max<Nanos>(held_until_ - btl_.world.now, 0);
    return bytes - std::min<std::uint64_t>(bytes, time_left / slow_rails_time_per_byte);
}

void End::corrupt_perhaps(std::span<std::byte> bytes) {
    Dice& dice = btl_.world.dice;
    if (bytes.empty() || !suffers(Rail::Sickness::corrupting) || !dice.one_in(16)) return;
    bytes[dice.below(bytes.size())] ^= std::byte{1} << dice.below(8);
    ++btl_.world.tally.corrupted;
}

shunt_btl_result End::report_health(shunt_btl_health& health) const {
    require(!btl_.in_upcall, "the host called a transport from inside an upcall");
    health.packets_sent = packets_sent_ + packets_resent_;
    health.packets_resent = packets_resent_;
    health.packet_size = narrow_rails_limit;
    health.packets_received = (bytes_arrived_ + (other_ ? other_->bytes_under_way() : 0)) / narrow_rails_limit;
    health.bytes_acknowledged = bytes_passed_ + bytes_under_way();
    health.silent_for = awaits_ack_ && bytes_under_way() == 0 ? btl_.world.now - acknowledged_at_ : 0;
    return SHUNT_BTL_DONE;
}

void End::close() {
    require(!btl_.in_upcall, "the host called a transport from inside an upcall");
    btl_.world.tally.closes_forced += closes_at_ != never;
    vanish();
}

shunt_btl_result End::begin_close() {
    require(!btl_.in_upcall && closes_at_ == never, "the host began a close twice, or from inside an upcall");
    Dice& dice = btl_.world.dice;
    if (btl_.sort == local || !btl_.network.closes_slowly || dice.one_in(2)) {
        close();
        return SHUNT_BTL_DONE;
    }
    closes_at_ = btl_.world.now + (dice.one_in(64) ? second : dice.milliseconds_below(50));
    return SHUNT_BTL_PENDING;
}

// What a device that cannot be stopped does to the buffers that it still has.
void End::linger() {
    check_buffers();
    for (const Read& pending : reads_) std::memset(pending.destination, 0xdd, pending.length);
    if (!arrived_.empty() && arrived_.front().place)
        std::memset(arrived_.front().place, 0xdd, arrived_.front().payload.size());
    btl_.world.tally.late_writes += !reads_.empty() || (!arrived_.empty() && arrived_.front().place);
}

void End::tell_closed() {
    linger();
    btl_.host.closed(lane);
    vanish();
}

void End::vanish() {
    Tally& tally = btl_.world.tally;
    Dice& dice = btl_.world.dice;
    tally.reads_cut_short += reads_.size();
    tally.half_placed += !arrived_.empty() && arrived_.front().place;
    tally.one_time_endpoints +=
        was_accepted_ && first_kind_heard_ == static_cast<std::uint8_t>(bml::r2::Kind::address_request);
    // What had already left may still arrive, perhaps long after the same bytes came another way.
    while (other_ && !outgoing_.empty() && !outgoing_.front().borrowed && !dice.one_in(3)) {
        other_->arrived_.splice(other_->arrived_.end(), outgoing_, outgoing_.begin());
        ++tally.fragments_after_close;
    }
    if (other_ && reaches_other() && (btl_.sort == local || dice.one_in(2))) other_->break_at_once("reset");
    sever();
    btl_.ends.remove_if([this](const End& end) { return &end == this; });
}

void End::reset() {
    if (other_ && reaches_other()) other_->break_at_once("reset");
}

// Neither end is told. Each finds out when it next sends.
void End::sever() {
    btl_.world.tally.fragments_lost += outgoing_.size();
    if (other_) std::exchange(other_, nullptr)->other_ = nullptr;
}

shunt_btl_result End::send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                           void* token) {
    require(!btl_.in_upcall, "the host called a transport from inside an upcall");
    require(!is_dialling && closes_at_ == never, "the host sent on a connection that was not made, or is closing");
    require(header_length >= 1 && header_length <= SHUNT_BTL_MAX_HEADER && length <= btl_.modules[module_]->max_payload,
            "the host sent a fragment of a size that the transport does not carry");
    was_promised_more_ = false;
    if (failure_ || outgoing_.size() >= longest_queue || btl_.world.dice.one_in(16)) {
        turned_away_ = true;
        return SHUNT_BTL_AGAIN;
    }
    if (token) btl_.world.check_access(payload, length);
    if (!std::exchange(awaits_ack_, true)) acknowledged_at_ = btl_.world.now;
    if (!token || btl_.world.dice.one_in(4)) {
        outgoing_.push_back({copy_of(header, header_length), copy_of(payload, length)});
        return SHUNT_BTL_DONE;
    }
    outgoing_.push_back({copy_of(header, header_length), std::vector<std::byte>(length), payload, token});
    return SHUNT_BTL_PENDING;
}

// The simulator does not hold it back, but sees to it that the host keeps its word.
shunt_btl_result End::send_more(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                                void* token) {
    const shunt_btl_result result = send(header, header_length, payload, length, token);
    was_promised_more_ = result != SHUNT_BTL_AGAIN;
    return result;
}

shunt_btl_result End::expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure) {
    require(!btl_.in_upcall, "the host called a transport from inside an upcall");
    btl_.world.check_access(data, length);
    if (btl_.world.dice.one_in(8)) return SHUNT_BTL_DECLINED;
    key = {{++btl_.network.exposures}};
    exposure = reinterpret_cast<void*>(key.words[0]);
    exposures_.push_back({key.words[0], static_cast<const std::byte*>(data), length});
    return SHUNT_BTL_DONE;
}

void End::withdraw(void* exposure) {
    require(!btl_.in_upcall, "the host called a transport from inside an upcall");
    const auto removed =
        std::erase_if(exposures_, [&](const Exposure& one) { return reinterpret_cast<void*>(one.id) == exposure; });
    require(removed == 1, "the host withdrew an exposure that the endpoint does not have");
}

shunt_btl_result End::read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                           void* token) {
    require(!btl_.in_upcall, "the host called a transport from inside an upcall");
    btl_.world.check_access(destination, length);
    if (failure_ || btl_.world.dice.one_in(16)) {
        turned_away_ = true;
        return SHUNT_BTL_AGAIN;
    }
    if (btl_.world.dice.one_in(16)) return SHUNT_BTL_DECLINED;
    reads_.push_back({static_cast<std::byte*>(destination), length, 0, key.words[0], offset, token});
    return SHUNT_BTL_PENDING;
}

void End::check_buffers() const {
    for (const Exposure& exposure : exposures_) btl_.world.check_access(exposure.data, exposure.length);
    for (const Completion& untold : completions_) btl_.world.check_access(untold.buffer, untold.length);
    for (const Read& pending : reads_) btl_.world.check_access(pending.destination, pending.length);
    for (const Fragment& fragment : outgoing_) {
        if (fragment.borrowed) btl_.world.check_access(fragment.borrowed, fragment.payload.size());
    }
    if (!arrived_.empty() && arrived_.front().place)
        btl_.world.check_access(arrived_.front().place, arrived_.front().payload.size());
}

bool End::transmit() {
    require(!was_promised_more_, "the host promised another fragment, and did not offer it");
    if (failure_) return false;
    if (rail().fault == Rail::Fault::link_down && rail().afflicted == btl_.host.rank) {
        break_at_once("link down");
        return true;
    }
    if (is_dialling) return !connection_is_news_ && connect();
    if (!reads_.empty() && btl_.world.dice.one_in(2) && move_read()) return true;
    if (move_fragment() || (!reads_.empty() && move_read())) return true;
    if (!awaits_ack_ || !outgoing_.empty() || !other_ || !hears_other() || !reaches_other()) return false;
    awaits_ack_ = false;
    return true;
}

bool End::connect() {
    if (!reaches_other() || !hears_other()) return false;
    if (btl_.sort == local && btl_.network.local_refuses_upwards && btl_.host.rank < peer_) {
        break_at_once("refused");
        return true;
    }
    if (btl_.network.ended_ranks.contains(peer_)) {
        break_at_once("refused");
        return was_refused_ = true;
    }
    for (Btl* remote : btl_.network.btls) {
        if (remote->sort != btl_.sort || remote->host.rank != peer_) continue;
        other_ = &remote->ends.emplace_back(*remote, far_module_, btl_.host.rank, module_);
        other_->other_ = this;
        other_->connection_is_news_ = other_->was_accepted_ = connection_is_news_ = true;
        btl_.world.tally.crossings += module_ != far_module_;
        return true;
    }
    return false;
}

// A borrowed payload is copied, and so completes, whether or not it will ever arrive.
bool End::move_fragment() {
    if (outgoing_.empty()) return false;
    Fragment& fragment = outgoing_.front();
    if (fragment.borrowed) {
        if ((!other_ || !reaches_other()) && !btl_.world.dice.one_in(4)) return false;
        btl_.world.check_access(fragment.borrowed, fragment.payload.size());
        std::memcpy(fragment.payload.data(), fragment.borrowed, fragment.payload.size());
        completions_.push_back({fragment.token, std::exchange(fragment.borrowed, nullptr), fragment.payload.size()});
        return true;
    }
    if (!other_ || !reaches_other() || !may_pass(fragment.header.size() + fragment.payload.size())) return false;
    corrupt_perhaps(fragment.header);
    corrupt_perhaps(fragment.payload);
    const std::size_t bytes = fragment.header.size() + fragment.payload.size();
    other_->bytes_arrived_ += bytes;
    other_->arrived_.splice(other_->arrived_.end(), outgoing_, outgoing_.begin());
    if (!hears_other()) return true;
    gives_up_at_ = never;
    bytes_passed_ += bytes;
    acknowledged_at_ = btl_.world.now;
    return true;
}

bool End::move_read() {
    if (!other_ || !reaches_other() || !hears_other()) return false;
    const auto pending = reads_.begin() + static_cast<std::ptrdiff_t>(btl_.world.dice.below(reads_.size()));
    const auto exposure = std::find_if(other_->exposures_.begin(), other_->exposures_.end(),
                                       [&](const Exposure& one) { return one.id == pending->exposure; });
    if (exposure == other_->exposures_.end() || pending->offset + pending->length > exposure->length) {
        require(btl_.network.expects_junk, "the host read memory that was not exposed");
        break_at_once("remote access error");
        return true;
    }
    const std::size_t left = pending->length - pending->done;
    const std::size_t part = btl_.world.dice.one_in(2) ? left : (left + 1) / 2;
    if (!may_pass(part)) return false;
    btl_.world.check_access(exposure->data, exposure->length);
    btl_.world.check_access(pending->destination, pending->length);
    std::memcpy(pending->destination + pending->done, exposure->data + pending->offset + pending->done, part);
    corrupt_perhaps({pending->destination + pending->done, part});
    pending->done += part;
    gives_up_at_ = never;
    if (part == left) {
        completions_.push_back({pending->token, pending->destination, pending->length});
        reads_.erase(pending);
    }
    strike_perhaps();
    return true;
}

// Faults at random times would seldom fall inside a transfer, so some are aimed there, at either end.
void End::strike_perhaps() {
    Dice& dice = btl_.world.dice;
    if (!btl_.network.aims_faults || btl_.sort == local || !dice.one_in(6)) return;
    (other_ && dice.one_in(2) ? other_ : this)->break_at_once("struck in mid-transfer");
}

bool End::has_news() const {
    if (closes_at_ != never) return has_stopped_;
    if (failure_told_) return false;
    return connection_is_news_ || failure_ || !arrived_.empty() || !completions_.empty() ||
           (turned_away_ && outgoing_.size() < longest_queue);
}

int End::deliver() {
    if (!has_news() || has_stopped_) return 0;
    Dice& dice = btl_.world.dice;
    const shunt_btl_host& host = btl_.host;
    if (outgoing_.size() < longest_queue) turned_away_ = false;
    if (std::exchange(connection_is_news_, false)) {
        if (std::exchange(is_dialling, false))
            host.connected(lane);
        else
            lane = host.accepted(&host, Btl::handle_of(this));
    }
    while (!arrived_.empty() && !dice.one_in(failure_ ? 2 : 4)) deliver_fragment();
    while (!completions_.empty() && !dice.one_in(3)) {
        std::swap(completions_[dice.below(completions_.size())], completions_.back());
        host.completed(lane, completions_.back().token);
        completions_.pop_back();
    }
    btl_.world.tally.late_completions += completions_.size();
    if (failure_ && dice.one_in(2)) {
        failure_told_ = true;
        ++btl_.world.tally.lanes_failed;
        host.failed(lane, was_refused_ ? SHUNT_BTL_REFUSED : SHUNT_BTL_BROKEN, failure_);
    }
    return 1;
}

// A placed payload arrives in two steps, and between them the place holds rubbish.
void End::deliver_fragment() {
    Fragment& fragment = arrived_.front();
    const std::vector<std::byte>& header = fragment.header;
    const std::size_t length = fragment.payload.size();
    if (btl_.sort == socket && length != 0 && !std::exchange(fragment.asked_for_place, true)) {
        fragment.place = static_cast<std::byte*>(btl_.host.place(lane, header.data(), header.size(), length));
        if (fragment.place) {
            btl_.world.check_access(fragment.place, length);
            std::memset(fragment.place, 0xee, length);
            return strike_perhaps();
        }
    }
    if (fragment.place) {
        btl_.world.check_access(fragment.place, length);
        std::memcpy(fragment.place, fragment.payload.data(), length);
    }
    if (first_kind_heard_ == 0) first_kind_heard_ = static_cast<std::uint8_t>(header[0]);
    btl_.world.tally.idle_requests += header[0] == static_cast<std::byte>(bml::r2::Kind::idle_request);
    btl_.host.received(lane, header.data(), header.size(), fragment.place ? fragment.place : fragment.payload.data(),
                       length);
    arrived_.pop_front();
}

void End::inject(std::vector<std::byte> header, std::vector<std::byte> payload) {
    if (!is_dialling) arrived_.push_back({std::move(header), std::move(payload)});
}

// Only what goes unacknowledged is ever found out.
bool End::check(Nanos now) {
    if (closes_at_ != never) {
        has_stopped_ = now >= closes_at_;
        return true;
    }
    if (failure_ || btl_.sort == local) return false;
    if (!awaits_ack_ && reads_.empty() && !is_dialling) {
        gives_up_at_ = never;
        return false;
    }
    if (gives_up_at_ == never) {
        const Nanos fixed = btl_.network.silence_timeout;
        gives_up_at_ = now + (fixed != 0 ? fixed : 20 * millisecond + btl_.world.dice.milliseconds_below(300));
    }
    const bool is_stuck =
        (!outgoing_.empty() && is_too_long(outgoing_.front().header.size() + outgoing_.front().payload.size())) ||
        std::ranges::any_of(reads_, [this](const Read& pending) { return is_too_long(pending.length); });
    const bool is_healthy =
        (other_ || (is_dialling && !connection_is_news_)) && reaches_other() && hears_other() && !is_stuck;
    if (now >= gives_up_at_ && !is_healthy) break_at_once("no answer");
    return true;
}

} // namespace shunt::sim
