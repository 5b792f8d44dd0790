#include "mca/bml/hooks/checksum.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <span>
#include <utility>
#include <vector>

#include "framework/parameter/parameter.hpp"
#include "mca/bml/hooks/seal.hpp"
#include "mca/btl/adapter.hpp"

namespace shunt::bml::hooks {
namespace {

static_assert(ChecksumHook::max_header + sizeof(Seal) == SHUNT_BTL_MAX_HEADER);

const Parameter always{{"bml_checksum_always", SHUNT_PARAMETER_BOOLEAN, "false",
                        "Add a CRC32C also where data stays within a host or the hardware checks it from end to end"}};

// A payload is read twice at each end, for its checksum and for the BTL's copy. One this long is still in the core's
// own cache the second time, and the two ends work on different pieces of a long message at once. With its headers
// it fits in four of the kernel's largest packets, where 256 KiB would spill into a fifth.
constexpr std::uint32_t longest_payload = 254 << 10;
// Below this, working a checksum out again is as quick as looking for the last one.
constexpr std::size_t shortest_payload_remembered = 1024;

// The host rejects a BTL without these, and must see for itself that they are missing.
bool can_be_wrapped(const shunt_btl& btl) {
    return btl.size >= offsetof(shunt_btl, tick) && btl.destroy && btl.address && btl.reach && btl.connect &&
           btl.close && btl.send && btl.progress;
}

} // namespace

// Stands between one endpoint of the BTL and one lane of the host, and is the lane to the one and the endpoint to the
// other.
class ChecksumHook::Endpoint {
public:
    // The end that connects knows whether its peer adds checksums. The other learns it from the first fragment.
    enum class Mode : std::uint8_t { checked, plain, undecided };

    Endpoint(Btl& btl, Mode mode) : btl_(btl), mode_(mode) {}

    static Endpoint& of(shunt_btl_lane* lane) { return *reinterpret_cast<Endpoint*>(lane); }
    shunt_btl_lane* as_lane() { return reinterpret_cast<shunt_btl_lane*>(this); }

    // From the host.
    void close();
    shunt_btl_result begin_close();
    shunt_btl_result send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                          void* token) {
        return seal_and_send(&shunt_btl::send, header, header_length, payload, length, token);
    }
    shunt_btl_result send_stable(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                                 void* token) {
        return seal_and_send(&shunt_btl::send_stable, header, header_length, payload, length, token);
    }
    shunt_btl_result send_more(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                               void* token) {
        return seal_and_send(&shunt_btl::send_more, header, header_length, payload, length, token);
    }
    shunt_btl_result reserve(std::size_t header_length, std::size_t length, void*& payload);
    shunt_btl_result expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure);
    void withdraw(void* exposure);
    shunt_btl_result read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                          void* token);
    shunt_btl_result report_health(shunt_btl_health& health);

    // From the BTL.
    void connected();
    void received(const void* header, std::size_t header_length, const void* payload, std::size_t length);
    void* place(const void* header, std::size_t header_length, std::size_t length);
    void completed(void* token);
    void failed(shunt_btl_cause cause, const char* detail);
    int has_other_lane();
    void closed();

    void report_damaged_read() { failed(SHUNT_BTL_CORRUPT, "checksum mismatch in a remote read"); }

    shunt_btl_endpoint* inner = nullptr;
    shunt_btl_lane* lane = nullptr;

private:
    struct Read {
        void* destination;
        KeySeal seal;
        void* token;

        bool is_intact() const { return crc32c(destination, seal.length) == seal.crc; }
    };

    // The host offers a refused fragment over and over until there is room, and its checksum is worked out only once.
    struct Refused {
        const void* payload = nullptr;
        std::size_t length = 0;
        std::size_t header_length = 0;
        std::array<std::byte, SHUNT_BTL_MAX_HEADER> header;
        std::uint32_t crc = 0;

        bool is(const void* other_header, std::size_t other_header_length, std::size_t other_length) const {
            return length == other_length && header_length == other_header_length &&
                   std::memcmp(header.data(), other_header, header_length) == 0;
        }
    };

    using Operation = decltype(&shunt_btl::send);

    shunt_btl_result seal_and_send(Operation operation, const void* header, std::size_t header_length,
                                   const void* payload, std::size_t length, void* token);
    Refused* find_refused(const void* payload);

    bool check_header(const void* header, std::size_t header_length, std::size_t length, Seal& seal);

    Btl& btl_;
    Mode mode_;
    bool has_failed_ = false;
    // A buffer that changes after its checksum was taken would fail the lane each time that it was sent. MPI forbids
    // that, but some programs do it. Copying costs time, so it waits until the peer asks for it.
    bool sends_copies_ = false;
    std::vector<std::byte> copy_;
    std::uint32_t sent_ = 0; // fragments
    std::uint32_t received_ = 0;
    std::list<Read> reads_; // pending; the address of each is its token
    std::list<Read> spare_reads_;
    std::array<Refused, 4> refused_; // a range, a slice and a probe may all wait for one lane
    std::size_t refusals_ = 0;
};

class ChecksumHook::Btl final : public btl::Adapter<Btl, Endpoint> {
public:
    explicit Btl(const shunt_btl_host& outer);

    const shunt_btl_host* table() const { return &table_; }
    void wrap(shunt_btl& opened);
    void stand_aside();

    std::size_t write_address(std::uint32_t module, void* out) { return inner->address(inner, module, out); }
    std::uint32_t rate_reach(std::uint32_t module, const shunt_btl_peer& peer) {
        return inner->reach(inner, module, &peer);
    }
    Endpoint* dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane);
    int poll() {
        const int events = inner->progress(inner);
        return with_damaged_read.empty() ? events : events + report_damaged_reads();
    }
    int run_timers(std::int64_t now) { return inner->tick(inner, now); }
    int arm();

    const shunt_btl_host& host;
    shunt_btl* inner = nullptr;
    bool has_met_mismatch = false;
    std::vector<Endpoint*> with_damaged_read; // found within `read`, from where no upcall may be made

private:
    // The host, as the BTL sees it.
    struct Table : shunt_btl_host {
        Btl* owner;
    };

    static Btl& owner_of(const shunt_btl_host* table) { return *static_cast<const Table*>(table)->owner; }
    void forward_services();
    void intercept_upcalls();
    shunt_btl_lane* accept(shunt_btl_endpoint* accepted);
    int report_damaged_reads();

    Table table_{};
    bool is_wrapping_ = true;
    std::vector<shunt_btl_module> modules_;
    std::vector<const shunt_btl_module*> module_pointers_;
};

ChecksumHook::Btl::Btl(const shunt_btl_host& outer) : host(outer), table_{outer, this} {
    forward_services();
    intercept_upcalls();
}

// The host finds its own state from the address of its table, so each of these must be given the original.
void ChecksumHook::Btl::forward_services() {
    using Host = const shunt_btl_host;
    table_.parameter_number = [](Host* table, const char* name) {
        Host& outer = owner_of(table).host;
        return outer.parameter_number(&outer, name);
    };
    table_.parameter_text = [](Host* table, const char* name) {
        Host& outer = owner_of(table).host;
        return outer.parameter_text(&outer, name);
    };
    table_.log = [](Host* table, int level, const char* text) {
        Host& outer = owner_of(table).host;
        outer.log(&outer, level, text);
    };
    table_.distance = [](Host* table, const char* device) {
        Host& outer = owner_of(table).host;
        return outer.distance(&outer, device);
    };
    if (!host.describe) return;
    table_.describe = [](Host* table, const char* device, const char* name, const char* value) {
        Host& outer = owner_of(table).host;
        outer.describe(&outer, device, name, value);
    };
}

void ChecksumHook::Btl::intercept_upcalls() {
    table_.accepted = c_callback(
        [](const shunt_btl_host* table, shunt_btl_endpoint* endpoint) { return owner_of(table).accept(endpoint); });
    table_.connected = c_callback([](shunt_btl_lane* lane) { Endpoint::of(lane).connected(); });
    table_.received =
        c_callback([](shunt_btl_lane* lane, auto... fragment) { Endpoint::of(lane).received(fragment...); });
    table_.place = c_callback([](shunt_btl_lane* lane, auto... head) { return Endpoint::of(lane).place(head...); });
    table_.completed = c_callback([](shunt_btl_lane* lane, void* token) { Endpoint::of(lane).completed(token); });
    table_.failed = c_callback([](shunt_btl_lane* lane, auto... why) { Endpoint::of(lane).failed(why...); });
    table_.closed = c_callback([](shunt_btl_lane* lane) { Endpoint::of(lane).closed(); });
    if (!host.has_other_lane) return;
    table_.has_other_lane = c_callback([](shunt_btl_lane* lane) { return Endpoint::of(lane).has_other_lane(); });
}

// From now on the BTL's upcalls go straight to the host.
void ChecksumHook::Btl::stand_aside() {
    is_wrapping_ = false;
    table_.connected = host.connected;
    table_.received = host.received;
    table_.place = host.place;
    table_.completed = host.completed;
    table_.failed = host.failed;
    table_.has_other_lane = host.has_other_lane;
    table_.closed = host.closed;
}

void ChecksumHook::Btl::wrap(shunt_btl& opened) {
    inner = &opened;
    // A mismatch is a failure, so the host must keep what it needs to replay.
    flags = (inner->flags & ~std::uint32_t{SHUNT_BTL_CANNOT_FAIL}) | wrapped;
    wait_fd = inner->wait_fd;
    for (const shunt_btl_module* module : std::span(inner->modules, inner->module_count)) {
        modules_.push_back(*module);
        modules_.back().max_payload = std::min(module->max_payload, longest_payload);
    }
    for (const shunt_btl_module& module : modules_) module_pointers_.push_back(&module);
    modules = module_pointers_.data();
    module_count = inner->module_count;

    destroy = [](shunt_btl* self) {
        shunt_btl* btl = static_cast<Btl*>(self)->inner;
        btl->destroy(btl);
    };
    if (!SHUNT_BTL_HAS(inner, tick)) tick = nullptr;
    if (!SHUNT_BTL_HAS(inner, reserve)) reserve = nullptr;
    if (!SHUNT_BTL_HAS(inner, health)) health = nullptr;
    if (!SHUNT_BTL_HAS(inner, send_stable)) send_stable = nullptr;
    if (!SHUNT_BTL_HAS(inner, begin_close)) begin_close = nullptr;
    if (!SHUNT_BTL_HAS(inner, send_more)) send_more = nullptr;
    if (!SHUNT_BTL_HAS(inner, prepare_to_sleep) && wait_fd < 0) prepare_to_sleep = nullptr; // the host polls it
    if (SHUNT_BTL_HAS(inner, read)) return;
    expose = nullptr;
    withdraw = nullptr;
    read = nullptr;
}

// A peer that is not wrapped has a BTL that declares a check of its own, so the connection can do without ours.
ChecksumHook::Endpoint* ChecksumHook::Btl::dial(std::uint32_t module, const shunt_btl_peer& peer,
                                                shunt_btl_lane* lane) {
    const bool is_plain = (peer.flags & (wrapped | SHUNT_BTL_CHECKS_DATA)) == SHUNT_BTL_CHECKS_DATA;
    auto endpoint = std::make_unique<Endpoint>(*this, is_plain ? Endpoint::Mode::plain : Endpoint::Mode::checked);
    endpoint->lane = lane;
    endpoint->inner = inner->connect(inner, module, &peer, endpoint->as_lane());
    return endpoint->inner ? endpoint.release() : nullptr;
}

shunt_btl_lane* ChecksumHook::Btl::accept(shunt_btl_endpoint* accepted) {
    if (!is_wrapping_) return host.accepted(&host, accepted);
    auto* endpoint = new Endpoint(*this, Endpoint::Mode::undecided); // the host's to close
    endpoint->inner = accepted;
    endpoint->lane = host.accepted(&host, handle_of(endpoint));
    return endpoint->as_lane();
}

int ChecksumHook::Btl::arm() {
    if (!with_damaged_read.empty()) return 0;
    return SHUNT_BTL_HAS(inner, prepare_to_sleep) ? inner->prepare_to_sleep(inner) : -1;
}

int ChecksumHook::Btl::report_damaged_reads() {
    for (Endpoint* endpoint : std::exchange(with_damaged_read, {})) endpoint->report_damaged_read();
    return 1;
}

void ChecksumHook::Endpoint::close() {
    const std::unique_ptr<Endpoint> owner(this);
    btl_.inner->close(inner);
    std::erase(btl_.with_damaged_read, this);
}

shunt_btl_result ChecksumHook::Endpoint::begin_close() {
    std::erase(btl_.with_damaged_read, this);
    const shunt_btl_result result = btl_.inner->begin_close(inner);
    if (result != SHUNT_BTL_PENDING) delete this;
    return result;
}

void ChecksumHook::Endpoint::closed() {
    const std::unique_ptr<Endpoint> owner(this);
    btl_.host.closed(lane);
}

ChecksumHook::Endpoint::Refused* ChecksumHook::Endpoint::find_refused(const void* payload) {
    const auto found = std::ranges::find(refused_, payload, &Refused::payload);
    return found == refused_.end() ? nullptr : &*found;
}

shunt_btl_result ChecksumHook::Endpoint::seal_and_send(Operation operation, const void* header,
                                                       std::size_t header_length, const void* payload,
                                                       std::size_t length, void* token) {
    SHUNT_ASSERT(header_length <= max_header);
    if (mode_ == Mode::plain) return btl_.inner->send(inner, header, header_length, payload, length, token);

    Refused* refused = length >= shortest_payload_remembered ? find_refused(payload) : nullptr;
    const bool is_retry = refused && refused->is(header, header_length, length);
    const void* sent = payload;
    if (sends_copies_ && token) [[unlikely]] {
        const auto* bytes = static_cast<const std::byte*>(payload);
        if (!is_retry) {
            copy_.assign(bytes, bytes + length);
            refused_ = {}; // one of them may be of the last copy
        }
        sent = copy_.data();
        token = nullptr;
        operation = &shunt_btl::send;
    }
    Seal seal{.payload_crc = is_retry ? refused->crc : payload_crc(sent, length),
              .mark = btl_.has_met_mismatch ? Seal::mark_asking_for_copies : Seal::our_mark};
    std::array<std::byte, SHUNT_BTL_MAX_HEADER> sealed;
    std::memcpy(sealed.data(), header, header_length);
    std::memcpy(sealed.data() + header_length, &seal.payload_crc, sizeof seal.payload_crc);
    seal.header_crc = header_crc(sealed.data(), header_length, length, sent_);
    std::memcpy(sealed.data() + header_length, &seal, sizeof seal);

    const shunt_btl_result result =
        (btl_.inner->*operation)(inner, sealed.data(), header_length + sizeof seal, sent, length, token);
    if (result != SHUNT_BTL_AGAIN) {
        ++sent_;
        if (refused) refused->payload = nullptr;
    } else if (length >= shortest_payload_remembered && !is_retry) {
        if (!refused) refused = &refused_[refusals_++ % refused_.size()];
        *refused = {payload, length, header_length, sealed, seal.payload_crc};
    }
    return result;
}

shunt_btl_result ChecksumHook::Endpoint::reserve(std::size_t header_length, std::size_t length, void*& payload) {
    return btl_.inner->reserve(inner, header_length + (mode_ == Mode::plain ? 0 : sizeof(Seal)), length, &payload);
}

// What cannot be checked is declined, and the host then sends it in fragments.
shunt_btl_result ChecksumHook::Endpoint::expose(const void* data, std::size_t length, shunt_btl_key& key,
                                                void*& exposure) {
    if (mode_ == Mode::plain) return btl_.inner->expose(inner, data, length, &key, &exposure);
    if (sends_copies_ || length > KeySeal::longest_range) return SHUNT_BTL_DECLINED;
    key = {};
    if (btl_.inner->expose(inner, data, length, &key, &exposure) != SHUNT_BTL_DONE) return SHUNT_BTL_DECLINED;
    if (key.words[KeySeal::word] != 0) {
        withdraw(exposure);
        return SHUNT_BTL_DECLINED;
    }
    key.words[KeySeal::word] =
        std::bit_cast<std::uint64_t>(KeySeal{static_cast<std::uint32_t>(length), crc32c(data, length)});
    return SHUNT_BTL_DONE;
}

void ChecksumHook::Endpoint::withdraw(void* exposure) {
    btl_.inner->withdraw(inner, exposure);
}

shunt_btl_result ChecksumHook::Endpoint::read(void* destination, std::size_t length, const shunt_btl_key& key,
                                              std::uint64_t offset, void* token) {
    if (mode_ == Mode::plain) return btl_.inner->read(inner, destination, length, &key, offset, token);
    const auto seal = std::bit_cast<KeySeal>(key.words[KeySeal::word]);
    if (offset != 0 || length != seal.length) return SHUNT_BTL_DECLINED;
    std::vector<Endpoint*>& damaged = btl_.with_damaged_read;
    if (has_failed_ || std::find(damaged.begin(), damaged.end(), this) != damaged.end()) return SHUNT_BTL_AGAIN;

    shunt_btl_key original = key;
    original.words[KeySeal::word] = 0;
    if (spare_reads_.empty()) spare_reads_.emplace_back();
    Read& record = spare_reads_.front() = {destination, seal, token};
    const shunt_btl_result result = btl_.inner->read(inner, destination, length, &original, 0, &record);
    if (result == SHUNT_BTL_PENDING) reads_.splice(reads_.end(), spare_reads_, spare_reads_.begin());
    if (result != SHUNT_BTL_DONE || record.is_intact()) return result;
    damaged.push_back(this);
    return SHUNT_BTL_AGAIN;
}

shunt_btl_result ChecksumHook::Endpoint::report_health(shunt_btl_health& health) {
    return btl_.inner->health(inner, &health);
}

void ChecksumHook::Endpoint::connected() {
    btl_.host.connected(lane);
}

// Fails the endpoint if the header is damaged, and settles the mode if that was undecided.
bool ChecksumHook::Endpoint::check_header(const void* header, std::size_t header_length, std::size_t length,
                                          Seal& seal) {
    bool has_mark = false;
    bool has_crc = false;
    if (header_length > sizeof seal) {
        header_length -= sizeof seal;
        std::memcpy(&seal, static_cast<const std::byte*>(header) + header_length, sizeof seal);
        has_mark = seal.mark == Seal::our_mark || seal.mark == Seal::mark_asking_for_copies;
        has_crc = seal.header_crc == header_crc(header, header_length, length, received_);
    }
    if (mode_ == Mode::undecided) [[unlikely]] {
        mode_ = has_mark || has_crc ? Mode::checked : Mode::plain;
        if (mode_ == Mode::plain) return true;
    }
    if (has_mark && has_crc) return true;
    failed(SHUNT_BTL_CORRUPT, "checksum mismatch in a header");
    return false;
}

void ChecksumHook::Endpoint::received(const void* header, std::size_t header_length, const void* payload,
                                      std::size_t length) {
    Seal seal;
    if (has_failed_ || (mode_ != Mode::plain && !check_header(header, header_length, length, seal))) return;
    if (mode_ == Mode::plain) return btl_.host.received(lane, header, header_length, payload, length);
    if (seal.payload_crc != payload_crc(payload, length)) return failed(SHUNT_BTL_CORRUPT, "checksum mismatch in data");
    ++received_;
    if (seal.mark == Seal::mark_asking_for_copies && !std::exchange(sends_copies_, true)) refused_ = {};
    btl_.host.received(lane, header, header_length - sizeof seal, payload, length);
}

void* ChecksumHook::Endpoint::place(const void* header, std::size_t header_length, std::size_t length) {
    Seal seal;
    if (has_failed_ || (mode_ != Mode::plain && !check_header(header, header_length, length, seal))) return nullptr;
    return btl_.host.place(lane, header, header_length - (mode_ == Mode::plain ? 0 : sizeof seal), length);
}

void ChecksumHook::Endpoint::completed(void* token) {
    if (has_failed_) return;
    const auto read = std::find_if(reads_.begin(), reads_.end(), [=](const Read& one) { return &one == token; });
    if (read == reads_.end()) return btl_.host.completed(lane, token);
    spare_reads_.splice(spare_reads_.begin(), reads_, read);
    if (!read->is_intact()) return report_damaged_read();
    btl_.host.completed(lane, read->token);
}

void ChecksumHook::Endpoint::failed(shunt_btl_cause cause, const char* detail) {
    btl_.has_met_mismatch |= cause == SHUNT_BTL_CORRUPT;
    if (!std::exchange(has_failed_, true)) btl_.host.failed(lane, cause, detail);
}

int ChecksumHook::Endpoint::has_other_lane() {
    return has_failed_ ? 1 : btl_.host.has_other_lane(lane);
}

ChecksumHook::Policy ChecksumHook::configured_policy() {
    return always.boolean() ? Policy::always : Policy::unless_btl_checks;
}

ChecksumHook::ChecksumHook() = default;
ChecksumHook::~ChecksumHook() = default;

shunt_btl* ChecksumHook::open(Open open_btl, const shunt_btl_host& host, shunt_btl_refusal& refusal, Policy policy) {
    SHUNT_ASSERT(!btl_ && host.size == sizeof host);
    btl_ = std::make_unique<Btl>(host);
    shunt_btl* opened = open_btl(btl_->table(), &refusal);
    if (!opened) return nullptr;
    if (!can_be_wrapped(*opened) || (policy != Policy::always && (opened->flags & SHUNT_BTL_CHECKS_DATA) != 0)) {
        btl_->stand_aside();
        return opened;
    }
    btl_->wrap(*opened);
    return btl_.get();
}

} // namespace shunt::bml::hooks
