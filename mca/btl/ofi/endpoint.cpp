#include "mca/btl/ofi/endpoint.hpp"

#include <cstring>

#include "framework/util/copy.hpp"
#include "mca/btl/ofi/port.hpp"

namespace shunt::btl::ofi {
namespace {

constexpr const char* malformed = "the peer sent a malformed message";

// Unanswered probes go at doubling intervals, so a peer that is stopped for a day finds only twenty.
constexpr Nanos first_probe_interval = 100 * millisecond;
// A probe follows the messages before it. If it is answered this often and they are not acknowledged, they are lost.
constexpr unsigned answers_that_show_a_loss = 20;
constexpr Nanos silence_before_tcp_check = 2 * first_probe_interval;
// The kernel sends a second SYN after one second, and a third by three. A peer's last lane is worth more patience.
constexpr Nanos tcp_check_timeout = 1200 * millisecond, last_lane_tcp_check_timeout = 3500 * millisecond;

} // namespace

std::optional<Greeted> Greeted::parse(std::span<const std::byte> body) {
    Greeting greeting{};
    if (body.size() <= sizeof greeting || body.size() > sizeof greeting + Address::longest_name) return {};
    std::memcpy(&greeting, body.data(), sizeof greeting);
    const std::span name = body.subspan(sizeof greeting);
    return Greeted{greeting.number, {reinterpret_cast<const char*>(name.data()), name.size()}};
}

std::size_t Greeted::write(std::byte* body) const {
    const Greeting greeting{number};
    std::memcpy(body, &greeting, sizeof greeting);
    return sizeof greeting + name.copy(reinterpret_cast<char*>(body) + sizeof greeting, name.size());
}

Endpoint::Endpoint(Port& port, ConnectionId id, Destination& peer) : port_(port), peer_(peer), id_(id) {}

void Endpoint::connect(shunt_btl_lane* lane) {
    lane_ = lane;
    const Greeted greeting{id_, port_.name()};
    send_control(Kind::connect, &greeting);
}

void Endpoint::accept(const Header& request, ConnectionId theirs) {
    state_ = State::open;
    their_id_ = theirs;
    take_acknowledgement(request);
    const Greeted greeting{id_, port_.name()};
    send_control(Kind::accept, &greeting);
    lane_ = port_.host().accepted(&port_.host(), reinterpret_cast<shunt_btl_endpoint*>(this));
}

void Endpoint::say_goodbye() {
    if (their_id_ != 0 && !peer_.is_suspect) send_control(state_ == State::open ? Kind::close : Kind::reset);
    their_id_ = 0;
    state_ = State::closing;
    unreported_failure_.reset();
    watch_.reset();
}

void Endpoint::close() {
    say_goodbye();
    port_.remove(*this);
}

shunt_btl_result Endpoint::begin_close() {
    say_goodbye();
    port_.reads().begin_release(*this);
    if (lends_memory()) {
        port_.note_closing();
        return SHUNT_BTL_PENDING;
    }
    port_.remove(*this);
    return SHUNT_BTL_DONE;
}

void Endpoint::fail(std::string detail, shunt_btl_cause cause) {
    if (!is_live()) return;
    state_ = State::failed;
    unreported_failure_ = cause;
    failure_detail_ = std::move(detail);
    watch_.reset();
    port_.note_news();
}

// The peer needs no answer.
void Endpoint::end_by_peer(const char* detail) {
    their_id_ = 0;
    fail(detail);
}

bool Endpoint::report() {
    const shunt_btl_host& host = port_.host();
    if (is_closing() && lends_memory()) {
        port_.note_closing();
    } else if (is_closing()) {
        shunt_btl_lane* lane = lane_;
        port_.remove(*this);
        host.closed(lane);
        return true;
    }
    if (!unreported_failure_) return false;
    host.failed(lane_, *std::exchange(unreported_failure_, {}), failure_detail_.c_str());
    return true;
}

// Every message also acknowledges, so traffic in both directions needs no messages for that.
void Endpoint::write_header(Buffer& buffer, Kind kind, Sequence sequence, std::size_t header_length) {
    reported_ = next_expected_;
    window_granted_ = port_.window();
    const Header header{their_id_,       sequence, reported_,
                        window_granted_, kind,     static_cast<std::uint8_t>(header_length)};
    std::memcpy(buffer.data, &header, sizeof header);
}

void Endpoint::send_control(Kind kind, const Greeted* greeting, Sequence unnumbered) {
    Buffer* buffer = port_.messenger().next_buffer();
    if (!buffer) {
        // Probes make up for the loss of the others.
        if (is_numbered(kind) || kind == Kind::connect) fail("no buffer can be registered: raise 'ulimit -l'");
        return;
    }
    write_header(*buffer, kind, is_numbered(kind) ? next_to_send_++ : unnumbered, 0);
    const std::size_t length = sizeof(Header) + (greeting ? greeting->write(buffer->data + sizeof(Header)) : 0);
    port_.messenger().send(peer_, id_, length, kind == Kind::probe || kind == Kind::connect || kind == Kind::close);
}

Buffer* Endpoint::buffer_for_fragment() {
    if (state_ != State::open || distance(next_to_send_, send_limit_) <= 0 || !peer_.backlog.empty()) [[unlikely]]
        return nullptr;
    Buffer* buffer = port_.messenger().next_buffer();
    if (!buffer) [[unlikely]]
        port_.note_refusal();
    return buffer;
}

shunt_btl_result Endpoint::reserve(std::size_t header_length, std::size_t /*length*/, void*& payload) {
    const Buffer* buffer = buffer_for_fragment();
    if (!buffer) return SHUNT_BTL_AGAIN;
    payload = buffer->data + sizeof(Header) + header_length;
    return SHUNT_BTL_DONE;
}

shunt_btl_result Endpoint::send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                                void* /*token*/) {
    Buffer* buffer = buffer_for_fragment();
    if (!buffer) [[unlikely]]
        return SHUNT_BTL_AGAIN;
    write_header(*buffer, Kind::fragment, next_to_send_++, header_length);
    std::byte* body = buffer->data + sizeof(Header);
    copy_bytes(body, header, header_length);
    if (payload != body + header_length) copy_bytes(body + header_length, payload, length);
    port_.messenger().send(peer_, id_, sizeof(Header) + header_length + length);
    return SHUNT_BTL_DONE;
}

shunt_btl_result Endpoint::expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure) {
    exposure = state_ == State::open ? port_.reads().expose(*this, data, length, key) : nullptr;
    if (!exposure) return SHUNT_BTL_DECLINED;
    const std::uint64_t generation = key.words[key_generation];
    if (std::exchange(generation_announced_, generation) != generation) {
        const Greeted greeting{generation, port_.reads().current_name()};
        send_control(Kind::read_address, &greeting);
    }
    return SHUNT_BTL_DONE;
}

void Endpoint::withdraw(void* exposure) {
    port_.reads().withdraw(*static_cast<RemoteReads::Transfer*>(exposure));
}

shunt_btl_result Endpoint::read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                                void* token) {
    if (state_ != State::open || key.words[key_generation] > their_generation_) return SHUNT_BTL_AGAIN;
    if (length == 0) return SHUNT_BTL_DONE;
    if (key.words[key_generation] < their_generation_) return SHUNT_BTL_DECLINED;
    const shunt_btl_result result =
        port_.reads().read(*this, their_read_name_, destination, length, key, offset, token);
    if (result != SHUNT_BTL_AGAIN) {
        reads_refused_since_ = never;
        return result;
    }
    // A provider that cannot make its hidden connection says only "again", and fragments may well get through.
    port_.note_refusal();
    const Nanos now = monotonic_now();
    reads_refused_since_ = std::min(reads_refused_since_, now);
    return now - reads_refused_since_ < port_.settings().connect_timeout ? SHUNT_BTL_AGAIN : SHUNT_BTL_DECLINED;
}

void Endpoint::on_read_done(void* token) {
    if (state_ == State::open) port_.host().completed(lane_, token);
}

bool Endpoint::on_message(const Header& header, std::span<const std::byte> body) {
    if (!is_live()) [[unlikely]]
        return false;
    peer_.is_suspect = false;
    if (header.kind == Kind::reset) [[unlikely]] {
        end_by_peer("the peer has dropped the connection");
    } else if (!take_acknowledgement(header)) [[unlikely]] {
        fail(malformed, SHUNT_BTL_CORRUPT);
    } else if (is_numbered(header.kind)) [[likely]] {
        on_numbered(header, body);
    } else if (header.kind == Kind::probe) {
        if (state_ == State::open) send_control(Kind::probe_reply, nullptr, header.sequence);
    } else if (header.kind == Kind::probe_reply) {
        on_probe_reply(header.sequence);
    }
    return true;
}

// Messages complete in any order, so neither the acknowledgement nor the limit ever goes back.
bool Endpoint::take_acknowledgement(const Header& header) {
    if (distance(header.acknowledged, next_to_send_) < 0 || header.window > largest_window) return false;
    if (distance(acknowledged_, header.acknowledged) > 0) {
        acknowledged_ = header.acknowledged;
        has_advanced_ = true;
    }
    const auto limit = static_cast<Sequence>(header.acknowledged + header.window);
    if (distance(send_limit_, limit) > 0) send_limit_ = limit;
    return true;
}

void Endpoint::on_numbered(const Header& header, std::span<const std::byte> body) {
    if (const int ahead = distance(next_expected_, header.sequence); ahead != 0) [[unlikely]] {
        if (ahead < 0 || ahead > 2 * largest_window) return fail(malformed, SHUNT_BTL_CORRUPT);
        early_[header.sequence] = {header, {body.begin(), body.end()}};
        return;
    }
    deliver(header, body);
    while (!early_.empty() && is_live()) [[unlikely]] {
            const auto next = early_.extract(next_expected_);
            if (!next) break;
            deliver(next.mapped().first, next.mapped().second);
        }
    if (2 * distance(reported_, next_expected_) >= window_granted_ && state_ == State::open)
        send_control(Kind::acknowledge);
}

void Endpoint::deliver(const Header& header, std::span<const std::byte> body) {
    ++next_expected_;
    if (header.kind != Kind::fragment) [[unlikely]]
        return on_control(header.kind, body);
    const std::size_t split = header.header_length;
    if (state_ != State::open || split == 0 || split > SHUNT_BTL_MAX_HEADER || split > body.size()) [[unlikely]]
        return fail(malformed, SHUNT_BTL_CORRUPT);
    port_.host().received(lane_, body.data(), split, body.data() + split, body.size() - split);
}

void Endpoint::on_control(Kind kind, std::span<const std::byte> body) {
    if (kind == Kind::close) return end_by_peer("closed by the peer");
    const std::optional<Greeted> greeting = Greeted::parse(body);
    if (!greeting || (kind == Kind::accept) != (state_ == State::connecting)) return fail(malformed, SHUNT_BTL_CORRUPT);
    if (kind == Kind::read_address) {
        their_generation_ = greeting->number;
        their_read_name_ = greeting->name;
        return;
    }
    their_id_ = greeting->number;
    state_ = State::open;
    watch_.reset();
    port_.host().connected(lane_);
}

// A peer that wakes up answers all its old probes at once, so only the latest counts.
void Endpoint::on_probe_reply(Sequence probe) {
    if (!watch_ || has_advanced_ || probe != probes_sent_) return;
    const Nanos clock = port_.clock();
    watch_ = Watch{clock, clock + first_probe_interval, watch_->answers + 1};
    if (watch_->answers == answers_that_show_a_loss) fail("the provider has lost a message");
}

// Silence alone fails nothing, since most providers acknowledge only while the peer's process runs. A probe gives
// the adapter something that it must deliver or fail, and shows whether the peer still has the connection.
bool Endpoint::run_timers(Nanos clock) {
    const bool is_waiting = state_ == State::connecting || (state_ == State::open && acknowledged_ != next_to_send_);
    if (std::exchange(has_advanced_, false) || !is_waiting) watch_.reset();
    if (!is_waiting) return false;
    if (!watch_) watch_ = Watch{clock, clock + first_probe_interval};

    const Nanos silence = clock - watch_->heard_at, timeout = port_.settings().connect_timeout;
    const bool is_refused = port_.device().hides_connections() && peer_.refused_since != never &&
                            monotonic_now() - peer_.refused_since > timeout;
    if (silence > timeout && (state_ == State::connecting || is_refused)) {
        peer_.is_suspect = true;
        fail(format(is_refused ? "the provider has had no connection to the peer for %.1f s" : "no answer in %.1f s",
                    to_seconds(silence)));
        return false;
    }
    if (state_ == State::open && clock >= watch_->next_probe && peer_.backlog.empty()) {
        watch_->next_probe = clock + silence;
        const Greeted greeting{id_, port_.name()};
        send_control(Kind::probe, &greeting, ++probes_sent_);
    }
    if (is_live() && silence >= silence_before_tcp_check && port_.device().provider.runs_over_tcp) check_host(clock);
    return true;
}

void Endpoint::check_host(Nanos clock) {
    if (!watch_->check) {
        const auto from = SocketAddress::parse(port_.name()), to = SocketAddress::parse(peer_.name);
        if (!from || !to) return;
        watch_->check.emplace(*from, *to);
        watch_->checked_since = clock;
    }
    const TcpCheck::Verdict verdict = watch_->check->verdict();
    if (verdict == TcpCheck::Verdict::host_answers) return;
    if (verdict == TcpCheck::Verdict::pending) {
        const shunt_btl_host& host = port_.host();
        const Nanos waited = clock - watch_->checked_since;
        if (waited < tcp_check_timeout) return;
        const bool is_last =
            state_ == State::open && SHUNT_BTL_HOST_HAS(&host, has_other_lane) && host.has_other_lane(lane_) == 0;
        if (is_last && waited < last_lane_tcp_check_timeout) return;
    }
    peer_.is_suspect = true;
    const int error = watch_->check->error();
    const auto silence = static_cast<long long>((clock - watch_->heard_at) / millisecond);
    fail(error != 0 ? error_text(error) : format("nothing acknowledged for %lld ms", silence),
         verdict == TcpCheck::Verdict::refused ? SHUNT_BTL_REFUSED : SHUNT_BTL_BROKEN);
}

} // namespace shunt::btl::ofi
