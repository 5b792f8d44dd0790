#include "tools/shunt_btl_check/host.hpp"

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <set>
#include <utility>

#include "framework/parameter/parameter.hpp"
#include "framework/util/c_callback.hpp"
#include "framework/util/clock.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"

namespace shunt::btl_check {
namespace {

// A BTL that takes every fragment as PENDING gets no more than this at a time.
constexpr std::size_t max_bytes_pending = 32 << 20;
constexpr std::size_t max_pending = 1024;

thread_local const char* running_call = nullptr;
thread_local const Host* host_in_progress = nullptr;
std::set<const void*> known_lanes;

// Marks a call to the BTL, for the supervisor's watchdog and for the upcalls. Only progress and tick name their host.
class Call {
public:
    explicit Call(const char* name, const Host* allows_upcalls = nullptr) {
        this_process().calls.fetch_add(1, std::memory_order_relaxed);
        this_process().call.store(name, std::memory_order_relaxed);
        running_call = name;
        host_in_progress = allows_upcalls;
    }
    ~Call() {
        this_process().call.store(nullptr, std::memory_order_relaxed);
        running_call = nullptr;
        host_in_progress = nullptr;
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
};

void require_progress(const Host& host, const char* upcall) {
    if (host_in_progress == &host) return;
    if (host_in_progress) broken(Rule::no_globals, "`%s` came from another instance of the BTL", upcall);
    if (running_call) broken(Rule::upcalls, "`%s` came from inside `%s`", upcall, running_call);
    broken(Rule::upcalls, "`%s` came from a thread of the BTL's own", upcall);
}

template <class Read>
auto read_parameter(const char* name, Read read) -> decltype(read()) {
    try {
        return read();
    } catch (const Error& error) {
        if (error.status() == Status::bad_input) refused(error.what());
        broken(Rule::description, "the BTL asked for the parameter %s: %s", name, error.what());
    }
}

bool is_header_of(const Fragment& fragment, const void* header, std::size_t header_length, std::size_t length) {
    return header_length == fragment.header_length && length == fragment.length &&
           compare_noise(header, header_length, fragment.position) == header_length;
}

bool is_poisoned(const void* data, std::size_t length) {
    const auto* bytes = static_cast<const std::uint8_t*>(data);
    return length > 0 &&
           std::all_of(bytes, bytes + std::min<std::size_t>(length, 8), [](auto b) { return b == poison; });
}

void check_first_header(Lane& lane, const void* header, std::size_t header_length, std::size_t length) {
    if (header_length == sizeof(Stream)) std::memcpy(&lane.incoming, header, sizeof(Stream));
    if (header_length == sizeof(Stream) && length == 0 && lane.incoming.magic == Stream::expected_magic) return;
    if (is_poisoned(header, header_length)) broken(Rule::buffers, "a header was read after `send` had returned");
    broken(Rule::delivery, "a connection's first fragment was lost or damaged");
}

// Says as exactly as it can what is wrong with a header that is not the next.
void check_header(Lane& lane, Rule rule, const void* header, std::size_t header_length, std::size_t length) {
    const std::uint64_t due = lane.received;
    if (due == 0) return check_first_header(lane, header, header_length, length);
    const Fragment expected = lane.incoming.fragment(due);
    if (is_header_of(expected, header, header_length, length)) return;
    for (std::uint64_t other = due - std::min<std::uint64_t>(due - 1, 100); other < due + 100; ++other) {
        if (!is_header_of(lane.incoming.fragment(other), header, header_length, length)) continue;
        broken(rule, "fragment %" PRIu64 " came%s when fragment %" PRIu64 " was due", other,
               other < due ? " again" : "", due);
    }
    if (header_length != expected.header_length || length != expected.length) {
        broken(Rule::delivery, "fragment %" PRIu64 " was sent as %zu + %zu bytes, and came as %zu + %zu", due,
               expected.header_length, expected.length, header_length, length);
    }
    if (is_poisoned(header, header_length)) broken(Rule::buffers, "a header was read after `send` had returned");
    broken(Rule::delivery, "the header of fragment %" PRIu64 " came damaged", due);
}

void check_payload(const Lane& lane, const void* payload) {
    const Fragment fragment = lane.incoming.fragment(lane.received);
    const std::size_t wrong = compare_noise(payload, fragment.length, fragment.position + fragment.header_length);
    if (wrong == fragment.length) return;
    if (!lane.place && is_poisoned(static_cast<const std::uint8_t*>(payload) + wrong, fragment.length - wrong)) {
        broken(lane.may_fail ? Rule::close : Rule::buffers,
               "fragment %" PRIu64 " was read from the sender's buffer after the host had taken that back",
               lane.received);
    }
    broken(Rule::delivery, "byte %zu of the %zu in fragment %" PRIu64 " came wrong", wrong, fragment.length,
           lane.received);
}

void check_read(const Lane::PendingBuffer& buffer) {
    const std::size_t length = buffer.memory->length();
    const std::size_t wrong = compare_noise(buffer.memory->data(), length, buffer.position);
    if (wrong != length) broken(Rule::remote_read, "byte %zu of a finished read of %zu is wrong", wrong, length);
    if (!buffer.memory->guards_intact()) broken(Rule::remote_read, "a read of %zu bytes wrote outside them", length);
}

bool has_room_for_pending(const Lane& lane) {
    return lane.bytes_pending < max_bytes_pending && lane.pending.size() < max_pending;
}

void add_pending(Lane& lane, std::unique_ptr<Lane::PendingBuffer> buffer) {
    lane.bytes_pending += buffer->memory->length();
    const void* token = buffer.get();
    lane.pending[token] = std::move(buffer);
}

} // namespace

Host::Host(const shunt_btl_component& component, HostIdentity identity) : identity_(std::move(identity)) {
    fill_table();
    shunt_btl_refusal refusal{};
    if (!component.open) broken(Rule::description, "the component has no `open`");
    {
        const Call call("open");
        btl_ = identity_.adds_checksums
                   ? checksum_.open(component.open, table_.functions, refusal, bml::hooks::ChecksumHook::Policy::always)
                   : component.open(&table_.functions, &refusal);
    }
    table_.functions.received = c_callback([](auto... arguments) { received(arguments...); });
    if (!btl_ && refusal.reason[0] == '\0') broken(Rule::description, "`open` refused and gave no reason");
    if (!btl_) refused(refusal.reason);
    if (btl_->size < offsetof(shunt_btl, tick)) broken(Rule::description, "`size` is only %" PRIu32, btl_->size);
    std::memcpy(&btl_copy_, btl_, std::min<std::size_t>(btl_->size, sizeof btl_copy_));
    check_description();
    for (std::uint32_t i = 0; i < btl().module_count; ++i) modules_.push_back(*btl().modules[i]);
}

Host::~Host() {
    close_all();
    for (std::size_t i = 0; i < modules_.size(); ++i) {
        if (btl_->module_count == modules_.size() && btl_->modules[i]->device == modules_[i].device &&
            btl_->modules[i]->max_payload == modules_[i].max_payload) {
            continue;
        }
        broken(Rule::description, "the modules changed while the BTL was open");
    }
    {
        const Call call("destroy");
        btl().destroy(btl_);
    }
    for (const auto& memory : sealed_) memory->check_seal();
    for (const Lane& lane : lanes_) known_lanes.erase(&lane);
}

void Host::fill_table() {
    table_.host = this;
    table_.functions = {
        .size = sizeof(shunt_btl_host),
        .rank = identity_.rank,
        .job_size = 2,
        .local_rank = identity_.same_host ? identity_.rank : 0,
        .local_size = identity_.same_host ? 2 : 1,
        .job = identity_.job.c_str(),
        .parameter_number =
            [](const shunt_btl_host*, const char* name) {
                // A BTL may also ask whether the job outlives a death, which nothing else here declares.
                const bool is_ft = std::string_view(name) == "mpi_ft_enable";
                return read_parameter(
                    name, [=] { return is_ft ? launch::fault_tolerance.boolean() : parameter_number(name); });
            },
        .parameter_text =
            [](const shunt_btl_host*, const char* name) {
                return read_parameter(name, [=] { return parameter_text(name).c_str(); });
            },
        .log =
            [](const shunt_btl_host* table, int level, const char* text) {
                if (level > from(table).identity_.verbosity) return;
                std::fprintf(stderr, "    rank %d says: %s\n", table->rank, text);
            },
        .distance = [](const shunt_btl_host*, const char*) { return 0; },
        .accepted = c_callback([](auto... arguments) { return accepted(arguments...); }),
        .connected = c_callback([](auto... arguments) { return connected(arguments...); }),
        .received = c_callback([](auto... arguments) { return received_through_copy(arguments...); }),
        .place = c_callback([](auto... arguments) { return place(arguments...); }),
        .completed = c_callback([](auto... arguments) { return completed(arguments...); }),
        .failed = c_callback([](auto... arguments) { return failed(arguments...); }),
        .has_other_lane = c_callback([](auto... arguments) { return has_other_lane(arguments...); }),
        .closed = c_callback([](auto... arguments) { return closed(arguments...); }),
    };
}

void Host::check_description() const {
    const shunt_btl& b = btl();
    if (!b.destroy || !b.address || !b.reach || !b.connect || !b.close || !b.send || !b.progress) {
        broken(Rule::description, "a required operation is null");
    }
    if (!b.expose != !b.withdraw || !b.expose != !b.read) broken(Rule::remote_read, "only some of the three are there");
    const std::uint32_t known_flags = SHUNT_BTL_CANNOT_FAIL | SHUNT_BTL_CHECKS_DATA | SHUNT_BTL_THIS_HOST_ONLY |
                                      (identity_.adds_checksums ? bml::hooks::ChecksumHook::wrapped : 0);
    if ((b.flags & ~known_flags) != 0) broken(Rule::description, "`flags` is 0x%" PRIx32, b.flags);
    if (b.module_count == 0 || !b.modules) broken(Rule::description, "there is no module, so `open` should refuse");
    for (const shunt_btl_module* module : std::span(b.modules, b.module_count)) {
        if (!module || !module->device) broken(Rule::description, "a module has no device name");
        if (module->max_payload >= SHUNT_BTL_MIN_PAYLOAD) continue;
        broken(Rule::description, "module %s has a max_payload of %" PRIu32, module->device, module->max_payload);
    }
}

std::string Host::address(std::uint32_t module) {
    const Memory room(SHUNT_BTL_MAX_ADDRESS, Rule::address, "wrote more than SHUNT_BTL_MAX_ADDRESS bytes");
    const Call call("address");
    const std::size_t length = btl().address(btl_, module, room.data());
    if (length > SHUNT_BTL_MAX_ADDRESS) broken(Rule::address, "`address` returned %zu", length);
    return {room.data(), room.data() + length};
}

std::uint32_t Host::reach(std::uint32_t module, const shunt_btl_peer& peer) {
    const Memory address(peer.address_length, Rule::address, "read beyond address_length");
    std::copy_n(static_cast<const std::uint8_t*>(peer.address), peer.address_length, address.data());
    const shunt_btl_peer guarded{peer.rank, peer.same_host, address.data(), peer.address_length, peer.flags};
    const Call call("reach");
    return btl().reach(btl_, module, &guarded);
}

Lane& Host::add_lane() {
    Lane& lane = lanes_.emplace_back();
    lane.host = this;
    known_lanes.insert(&lane);
    return lane;
}

Lane& Host::connect(std::uint32_t module, const shunt_btl_peer& peer) {
    Lane& lane = add_lane();
    const Call call("connect");
    lane.endpoint = btl().connect(btl_, module, &peer, reinterpret_cast<shunt_btl_lane*>(&lane));
    if (!lane.endpoint) broken(Rule::connection, "`connect` returned NULL (%s)", error_text(errno).c_str());
    return lane;
}

Lane* Host::take_accepted() {
    if (accepted_.empty()) return nullptr;
    Lane* lane = accepted_.front();
    accepted_.pop_front();
    return lane;
}

void Host::close(Lane& lane) {
    if (!btl().begin_close) return close_at_once(lane);
    if (lane.closed || std::exchange(lane.is_closing, true)) return;
    const Call call("begin_close");
    const shunt_btl_result result = btl().begin_close(lane.endpoint);
    if (result == SHUNT_BTL_DONE) return take_buffers_back(lane);
    if (result != SHUNT_BTL_PENDING) broken(Rule::close, "`begin_close` returned %d", static_cast<int>(result));
}

void Host::close_at_once(Lane& lane) {
    if (lane.closed) return;
    const Call call("close");
    btl().close(lane.endpoint);
    take_buffers_back(lane);
}

void Host::take_buffers_back(Lane& lane) {
    lane.closed = true;
    for (auto& [token, buffer] : lane.pending) seal(std::move(buffer->memory));
    lane.pending.clear();
    if (lane.place) seal(std::move(lane.place));
}

void Host::close_all() {
    for (Lane& lane : lanes_) close_at_once(lane);
}

void Host::expect_failures() {
    failures_expected_ = true;
}

void Host::seal(std::unique_ptr<Memory> memory) {
    memory->seal(Rule::close, "touched a buffer of an endpoint that was closed");
    sealed_.push_back(std::move(memory));
}

shunt_btl_result Host::call_send(Lane& lane, const void* header, const Fragment& fragment, const void* payload,
                                 void* token, Send operation) {
    const Call call(operation == &shunt_btl::send_stable ? "send_stable"
                    : operation == &shunt_btl::send_more ? "send_more"
                                                         : "send");
    const shunt_btl_result result =
        (btl().*operation)(lane.endpoint, header, fragment.header_length, payload, fragment.length, token);
    if (result == SHUNT_BTL_PENDING && !token) broken(Rule::buffers, "`send` returned PENDING, and had no token");
    if (result > SHUNT_BTL_AGAIN) broken(Rule::delivery, "`send` returned %d", static_cast<int>(result));
    return result;
}

bool Host::send_with_token(Lane& lane, const void* header, const Fragment& fragment) {
    if (!has_room_for_pending(lane)) return false;
    std::unique_ptr<Lane::PendingBuffer> buffer = std::move(lane.refused_buffer);
    if (!buffer) {
        buffer = std::make_unique<Lane::PendingBuffer>(
            Lane::PendingBuffer{std::make_unique<Memory>(fragment.length, lane.sent % 17)});
        fill_noise(buffer->memory->data(), fragment.length, fragment.position + fragment.header_length);
        buffer->memory->forbid_writes(Rule::buffers, "wrote to a payload that it was given to send");
    }
    const void* stable = btl().send_stable && fragment.position % 2 == 0
                             ? lasting_noise(fragment.length, fragment.position + fragment.header_length)
                             : nullptr;
    const shunt_btl_result result = call_send(lane, header, fragment, stable ? stable : buffer->memory->data(),
                                              buffer.get(), stable ? &shunt_btl::send_stable : &shunt_btl::send);
    if (result == SHUNT_BTL_PENDING) {
        add_pending(lane, std::move(buffer));
    } else if (result == SHUNT_BTL_AGAIN) {
        lane.refused_buffer = std::move(buffer);
    }
    return result != SHUNT_BTL_AGAIN;
}

// Nothing if the fragment is to go the ordinary way.
std::optional<bool> Host::send_reserved(Lane& lane, const void* header, const Fragment& fragment) {
    if (!btl().reserve || fragment.length == 0 || fragment.position % 3 != 0) return {};
    void* payload = nullptr;
    const shunt_btl_result result = [&] {
        const Call call("reserve");
        return btl().reserve(lane.endpoint, fragment.header_length, fragment.length, &payload);
    }();
    if (result == SHUNT_BTL_DECLINED) return {};
    if (result == SHUNT_BTL_AGAIN) return false;
    if (result != SHUNT_BTL_DONE || !payload)
        broken(Rule::buffers, "`reserve` gave neither DONE with an address, nor AGAIN, nor DECLINED");
    fill_noise(payload, fragment.length, fragment.position + fragment.header_length);
    if (call_send(lane, header, fragment, payload, nullptr) != SHUNT_BTL_DONE)
        broken(Rule::buffers, "`send` did not take the payload that `reserve` had made room for");
    return true;
}

bool Host::send_next(Lane& lane, bool is_last) {
    const Fragment fragment = lane.outgoing.fragment(lane.sent);
    const bool with_token = lane.uses_tokens && fragment.position % 8 != 0;
    scratch_.resize(std::max<std::size_t>(scratch_.size(), 2 * SHUNT_BTL_MAX_HEADER + 32 + lane.outgoing.max_payload));
    std::uint8_t* header = &scratch_[lane.sent % 11];
    std::uint8_t* payload = &scratch_[2 * SHUNT_BTL_MAX_HEADER + lane.sent % 17];
    fill_noise(header, fragment.header_length, fragment.position);
    if (lane.sent == 0) std::memcpy(header, &lane.outgoing, sizeof(Stream));

    bool taken = false;
    if (with_token) {
        taken = send_with_token(lane, header, fragment);
    } else if (const std::optional<bool> reserved = send_reserved(lane, header, fragment)) {
        taken = *reserved;
    } else {
        fill_noise(payload, fragment.length, fragment.position + fragment.header_length);
        // With tokens the next fragment may have to wait, for want of room among the pending.
        const Send operation =
            is_last || lane.uses_tokens || !btl().send_more ? &shunt_btl::send : &shunt_btl::send_more;
        taken = call_send(lane, header, fragment, fragment.length ? payload : nullptr, nullptr, operation) !=
                SHUNT_BTL_AGAIN;
        std::memset(payload, poison, fragment.length);
    }
    std::memset(header, poison, fragment.header_length);
    if (taken) ++lane.sent;
    return taken;
}

shunt_btl_result Host::expose(Lane& lane, const Memory& memory, shunt_btl_key& key, void*& exposure) {
    const Call call("expose");
    const shunt_btl_result result = btl().expose(lane.endpoint, memory.data(), memory.length(), &key, &exposure);
    if (result == SHUNT_BTL_DONE || result == SHUNT_BTL_DECLINED) return result;
    broken(Rule::remote_read, "`expose` returned %d, which is neither DONE nor DECLINED", static_cast<int>(result));
}

void Host::withdraw(Lane& lane, void* exposure) {
    const Call call("withdraw");
    btl().withdraw(lane.endpoint, exposure);
}

shunt_btl_result Host::read(Lane& lane, const shunt_btl_key& key, std::uint64_t position, std::size_t offset,
                            std::size_t length) {
    if (!has_room_for_pending(lane)) return SHUNT_BTL_AGAIN;
    auto buffer = std::make_unique<Lane::PendingBuffer>(
        Lane::PendingBuffer{std::make_unique<Memory>(length, scramble(offset, length) % 9), true, position + offset});
    const Call call("read");
    const shunt_btl_result result =
        btl().read(lane.endpoint, buffer->memory->data(), length, &key, offset, buffer.get());
    if (result == SHUNT_BTL_DONE) check_read(*buffer);
    if (result == SHUNT_BTL_PENDING) add_pending(lane, std::move(buffer));
    return result;
}

std::optional<shunt_btl_health> Host::health(Lane& lane) {
    const Memory room(sizeof(shunt_btl_health), Rule::health, "wrote beyond the `size` of a shunt_btl_health");
    auto& now = *new (room.data()) shunt_btl_health{.size = sizeof(shunt_btl_health)};
    const Call call("health");
    const shunt_btl_result result = btl().health(lane.endpoint, &now);
    if (result == SHUNT_BTL_DECLINED) return {};
    if (result != SHUNT_BTL_DONE) broken(Rule::health, "`health` returned %d", static_cast<int>(result));
    if (now.size != sizeof now) broken(Rule::health, "`health` changed `size`");
    if (now.packets_resent > now.packets_sent || now.packets_resent_needlessly > now.packets_resent)
        broken(Rule::health, "more packets were resent than sent, or resent needlessly than resent");
    const shunt_btl_health before = std::exchange(lane.last_health, now);
    using Health = shunt_btl_health;
    for (const auto total : {&Health::packets_sent, &Health::packets_resent, &Health::packets_resent_needlessly,
                             &Health::packets_received, &Health::packets_out_of_order, &Health::bytes_acknowledged}) {
        if (now.*total < before.*total)
            broken(Rule::health, "a total fell from %" PRIu64 " to %" PRIu64, before.*total, now.*total);
    }
    return now;
}

int Host::progress() {
    const std::uint64_t before = upcalls_;
    const Call call("progress", this);
    const int events = btl().progress(btl_);
    if (events == 0 && upcalls_ != before) broken(Rule::wake_up, "`progress` made an upcall and returned 0");
    return events;
}

bool Host::tick() {
    const Call call("tick", this);
    return btl().tick && btl().tick(btl_, monotonic_now()) != 0;
}

int Host::prepare_to_sleep() {
    const Call call("prepare_to_sleep");
    return btl().prepare_to_sleep ? btl().prepare_to_sleep(btl_) : -1;
}

Lane& Host::begin_upcall(shunt_btl_lane* handle, const char* name) {
    if (!known_lanes.contains(handle)) broken(Rule::upcalls, "`%s` named a lane that the host never gave", name);
    Lane& lane = *reinterpret_cast<Lane*>(handle);
    require_progress(*lane.host, name);
    if (lane.closed) broken(Rule::close, "`%s` came for an endpoint that was closed", name);
    if (lane.is_closing != (std::strcmp(name, "closed") == 0))
        broken(Rule::close, "`%s` came %s `begin_close`", name, lane.is_closing ? "after" : "without");
    if (lane.failed && !lane.is_closing && std::strcmp(name, "completed") != 0)
        broken(Rule::failure, "`%s` came after `failed`", name);
    ++lane.host->upcalls_;
    return lane;
}

shunt_btl_lane* Host::accepted(const shunt_btl_host* table, shunt_btl_endpoint* endpoint) {
    Host& host = from(table);
    require_progress(host, "accepted");
    if (!endpoint) broken(Rule::connection, "`accepted` had a null endpoint");
    ++host.upcalls_;
    Lane& lane = host.add_lane();
    lane.endpoint = endpoint;
    lane.connected = true;
    host.accepted_.push_back(&lane);
    return reinterpret_cast<shunt_btl_lane*>(&lane);
}

void Host::connected(shunt_btl_lane* handle) {
    Lane& lane = begin_upcall(handle, "connected");
    if (lane.connected) broken(Rule::connection, "`connected` came twice, or for an endpoint that was accepted");
    lane.connected = true;
}

void Host::received(shunt_btl_lane* handle, const void* header, std::size_t header_length, const void* payload,
                    std::size_t length) {
    Lane& lane = begin_upcall(handle, "received");
    if (!lane.connected) broken(Rule::connection, "`received` came before `connected`");
    check_header(lane, Rule::delivery, header, header_length, length);
    if (lane.place && payload != lane.place->data()) broken(Rule::place, "`received` did not get the place's address");
    if (lane.place && !lane.place->guards_intact()) broken(Rule::place, "the BTL wrote outside a place");
    check_payload(lane, payload);
    lane.place.reset();
    lane.asked_for_place = false;
    ++lane.received;
}

// What the table holds while `open` runs.
void Host::received_through_copy(shunt_btl_lane* handle, const void* header, std::size_t header_length,
                                 const void* payload, std::size_t length) {
    received(handle, header, header_length, payload, length);
    if ((reinterpret_cast<Lane*>(handle)->host->btl().flags & SHUNT_BTL_CHECKS_DATA) != 0)
        broken(Rule::upcalls, "`received` was called through a copy made during `open`");
}

int Host::has_other_lane(shunt_btl_lane* handle) {
    --begin_upcall(handle, "has_other_lane").host->upcalls_; // a question, and no event
    return 1;
}

void* Host::place(shunt_btl_lane* handle, const void* header, std::size_t header_length, std::size_t length) {
    Lane& lane = begin_upcall(handle, "place");
    --lane.host->upcalls_; // a question, and not yet an event
    if (!lane.connected) broken(Rule::connection, "`place` came before `connected`");
    if (lane.asked_for_place) broken(Rule::place, "`place` came twice with no `received` between");
    check_header(lane, Rule::place, header, header_length, length);
    lane.asked_for_place = true;
    if (!lane.offers_places || length == 0 || lane.received % 5 == 0) return nullptr;
    lane.place = std::make_unique<Memory>(length, lane.received % 13);
    return lane.place->data();
}

void Host::completed(shunt_btl_lane* handle, void* token) {
    Lane& lane = begin_upcall(handle, "completed");
    const auto found = lane.pending.find(token);
    if (found == lane.pending.end()) broken(Rule::buffers, "`completed` had a token that is not pending on that lane");
    if (found->second->is_read) check_read(*found->second);
    lane.bytes_pending -= found->second->memory->length();
    lane.pending.erase(found);
}

void Host::failed(shunt_btl_lane* handle, shunt_btl_cause cause, const char* detail) {
    Lane& lane = begin_upcall(handle, "failed");
    if (!detail || *detail == '\0') broken(Rule::failure, "`failed` gave no detail");
    if (cause == SHUNT_BTL_CORRUPT)
        broken(Rule::failure, "`failed` gave the cause CORRUPT, with nothing damaged: %s", detail);
    if (!lane.may_fail && !lane.host->failures_expected_) {
        broken(lane.connected ? lane.host->rule_against_failure : Rule::connection,
               "an endpoint failed though its peer was there: %s", detail);
    }
    lane.failed = true;
    lane.cause = cause;
}

void Host::closed(shunt_btl_lane* handle) {
    Lane& lane = begin_upcall(handle, "closed");
    lane.host->take_buffers_back(lane);
}

} // namespace shunt::btl_check
