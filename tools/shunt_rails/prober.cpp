#include "tools/shunt_rails/prober.hpp"

#include <poll.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <random>

#include "framework/component/components.hpp"
#include "framework/parameter/parameter.hpp"
#include "framework/util/c_callback.hpp"
#include "framework/util/crc32c.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::rails {
namespace {

const Framework btl_framework("btl", SHUNT_BTL_VERSION, sizeof(shunt_btl_component), "The transports to test.");
const Parameter verbosity({"btl_base_verbose", SHUNT_PARAMETER_INTEGER, "0", "How much of the BTLs' logs to show."});

constexpr int most_sends_pending = 32;
constexpr int most_warnings_kept = 8;
// Longer than a round trip within a cluster, so that waking up is no part of the latency.
constexpr Nanos longest_spin = 200 * microsecond;

Connection& connection_of(shunt_btl_lane* lane) {
    return *reinterpret_cast<Connection*>(lane);
}

shunt_btl_lane* lane_of(Connection& connection) {
    return reinterpret_cast<shunt_btl_lane*>(&connection);
}

std::string_view bytes_at(const void* data, std::size_t length) {
    return {static_cast<const char*>(data), length};
}

} // namespace

// An address may lead to another machine than was meant, so each fragment says who sent it.
struct Prober::Header {
    std::uint64_t job = 0;
    std::uint64_t requests = 0; // in an answer: how many have arrived
    std::uint64_t damaged = 0;  // in an answer
    std::int32_t rank = 0;
    std::uint32_t test = 0;
    std::uint32_t is_answer = 0;
    std::uint32_t crc = 0;

    std::uint32_t right_crc() const { return crc32c(this, offsetof(Header, crc)); }
};

std::optional<shunt_btl_health> Connection::health() const {
    shunt_btl_health now{.size = sizeof now};
    if (!is_connected || !SHUNT_BTL_HAS(&btl, health) || btl.health(endpoint, &now) != SHUNT_BTL_DONE) return {};
    return now;
}

struct Prober::Transport : shunt_btl_host {
    Prober* prober;
    const char* name;
    shunt_btl* btl = nullptr;
    mutable int warnings = 0;

    Transport(Prober& owner, const char* btl_name) : shunt_btl_host{}, prober(&owner), name(btl_name) {
        const Identity& identity = owner.job_->identity();
        size = sizeof(shunt_btl_host);
        rank = identity.rank;
        job_size = identity.size;
        local_rank = identity.local_rank;
        local_size = identity.local_size;
        job = identity.job.c_str();
        oversubscribed = identity.oversubscribed;
        offer_services();
        offer_upcalls();
    }
    ~Transport() {
        if (btl) btl->destroy(btl);
    }

    static const Transport& from(const shunt_btl_host* host) { return *static_cast<const Transport*>(host); }

    std::string subject_of(std::string_view device) const {
        return device.empty() || device == name ? name : std::string(name).append(":").append(device);
    }

    void offer_services() {
        using Host = const shunt_btl_host;
        parameter_number = c_callback([](Host*, const char* key) { return shunt::parameter_number(key); });
        parameter_text = c_callback([](Host*, const char* key) { return shunt::parameter_text(key).c_str(); });
        log = c_callback([](Host* host, int level, const char* text) {
            const Transport& self = from(host);
            if (level <= verbosity.integer()) report(format("%s: %s", self.name, text));
            if (level == 0 && self.warnings < most_warnings_kept)
                self.prober->inventory_.set(self.name, format("warning %d", ++self.warnings), text);
        });
        describe = c_callback([](Host* host, const char* device, const char* key, const char* value) {
            from(host).prober->inventory_.set(from(host).subject_of(device ? device : ""), key, value);
        });
        distance =
            c_callback([](Host* host, const char* device) { return from(host).prober->job_->distance_to(device); });
    }

    void offer_upcalls() {
        accepted = c_callback([](const shunt_btl_host* host, shunt_btl_endpoint* endpoint) {
            const Transport& self = from(host);
            Connection& connection = self.prober->accepted_.emplace_back(*self.prober, *self.btl);
            connection.endpoint = endpoint;
            connection.is_connected = true;
            return lane_of(connection);
        });
        connected = [](shunt_btl_lane* lane) { connection_of(lane).is_connected = true; };
        received = c_callback([](shunt_btl_lane* lane, const void* header, std::size_t header_length,
                                 const void* payload, std::size_t length) {
            Connection& connection = connection_of(lane);
            connection.prober.receive(connection, bytes_at(header, header_length), bytes_at(payload, length));
        });
        place = [](shunt_btl_lane*, const void*, std::size_t, std::size_t) -> void* { return nullptr; };
        completed = [](shunt_btl_lane* lane, void*) { --connection_of(lane).sends_pending; };
        failed = c_callback([](shunt_btl_lane* lane, shunt_btl_cause cause, const char* detail) {
            Connection& connection = connection_of(lane);
            if (cause == SHUNT_BTL_CORRUPT) connection.prober.note_damage(connection);
            connection.problem = detail && *detail != '\0' ? detail : "failed";
        });
        has_other_lane = [](shunt_btl_lane*) { return 0; };
    }
};

Prober::Prober() : pattern_(longest_payload, '\0') {
    std::minstd_rand noise; // NOLINT(cert-msc32-c,cert-msc51-cpp): every host must draw the same
    for (char& byte : pattern_) byte = static_cast<char>(noise() >> 8);
}

Prober::~Prober() = default;

void Prober::open(Job& job) {
    job_ = &job;
    job_hash_ = std::hash<std::string>()(job.identity().job);
    inventory_ = Inventory::of_this_host();
    std::vector<std::string> names;
    std::string obstacle;
    for (const auto [component, named] : btl_framework.select()) {
        if (names.emplace_back(component->name) == "self") continue; // it has no device, and joins no two ranks
        const std::string reason = open_one(*reinterpret_cast<const shunt_btl_component*>(component), named);
        if (obstacle.empty()) obstacle = reason;
    }
    note_those_left_out(names);
    if (!obstacle.empty()) throw Error(Status::bad_input, obstacle);
}

void Prober::note_those_left_out(const std::vector<std::string>& selected) {
    const Selection selection = selection_of("btl");
    for (const std::string& name : component_names("btl")) {
        if (name == "self" || std::ranges::count(selected, name) != 0) continue;
        if ((std::ranges::count(selection.names, name) != 0) == selection.excludes) {
            inventory_.set(name, SHUNT_BTL_SKIPPED, "left out by the parameter btl");
            continue;
        }
        for (const FoundComponent& found : all_components()) {
            if (found.framework == "btl" && found.name == name)
                inventory_.set(name, SHUNT_BTL_SKIPPED, found.path + " cannot be used: " + found.problem);
        }
    }
}

std::string Prober::open_one(const shunt_btl_component& component, bool named) {
    auto transport = std::make_unique<Transport>(*this, component.base.name);
    shunt_btl_refusal refusal{};
    transport->btl = component.open(transport.get(), &refusal);
    if (!transport->btl) {
        inventory_.set(transport->name, SHUNT_BTL_SKIPPED, refusal.reason);
        return refusal.is_error || named ? format("the %s transport: %s", transport->name, refusal.reason) : "";
    }
    const std::size_t earlier = devices_.size();
    for (std::uint32_t i = 0; i < transport->btl->module_count; ++i) add_device(*transport, i);
    if (devices_.size() != earlier) transports_.push_back(std::move(transport));
    return "";
}

void Prober::add_device(const Transport& transport, std::uint32_t index) {
    shunt_btl* btl = transport.btl;
    const shunt_btl_module& module = *btl->modules[index];
    const std::string subject = transport.subject_of(module.device);
    inventory_.set(subject, "largest fragment", std::to_string(module.max_payload));
    inventory_.set(subject, "eager limit", std::to_string(module.eager_limit));
    inventory_.set(subject, "exclusivity", std::to_string(module.exclusivity));

    // What cannot fail is no rail, and the loopback interface joins no two hosts.
    const bool stays_on_host = (btl->flags & SHUNT_BTL_CANNOT_FAIL) != 0 || std::string_view(module.device) == "lo";
    if (stays_on_host && !is_on_one_host()) return;
    Device& device = devices_.emplace_back();
    std::snprintf(device.btl, sizeof device.btl, "%s", transport.name);
    std::snprintf(device.name, sizeof device.name, "%s", module.device);
    device.index = index;
    device.max_payload = module.max_payload;
    device.speed = module.preference;
    device.address_length = static_cast<std::uint32_t>(btl->address(btl, index, device.address));
}

shunt_btl_peer Prober::peer_at(int rank, const Device& theirs) const {
    return {rank, is_on_one_host(), theirs.address, theirs.address_length};
}

Prober::Transport& Prober::transport_of(const Device& device) {
    return **std::find_if(transports_.begin(), transports_.end(), [&](const auto& transport) {
        return std::strncmp(transport->name, device.btl, sizeof device.btl - 1) == 0;
    });
}

std::uint32_t Prober::reach(const Device& ours, int rank, const Device& theirs) {
    if (std::strcmp(ours.btl, theirs.btl) != 0 || theirs.address_length == 0) return 0;
    const shunt_btl_peer peer = peer_at(rank, theirs);
    shunt_btl* btl = transport_of(ours).btl;
    return btl->reach(btl, ours.index, &peer);
}

std::unique_ptr<Connection> Prober::connect(const Device& ours, int rank, const Device& theirs, std::uint32_t test) {
    shunt_btl& btl = *transport_of(ours).btl;
    auto connection = std::make_unique<Connection>(*this, btl);
    connection->peer = rank;
    connection->test = test;
    const shunt_btl_peer peer = peer_at(rank, theirs);
    connection->endpoint = btl.connect(&btl, ours.index, &peer, lane_of(*connection));
    if (!connection->endpoint) connection->problem = "cannot connect: " + error_text(errno);
    return connection;
}

void Prober::progress() {
    const Nanos now = monotonic_now();
    for (const auto& transport : transports_) {
        shunt_btl* btl = transport->btl;
        if (btl->progress(btl) != 0) last_event_ = now;
        if (now >= next_tick_ && SHUNT_BTL_HAS(btl, tick)) btl->tick(btl, now);
    }
    if (now >= next_tick_) next_tick_ = now + 10 * millisecond;

    accepted_.remove_if([](const Connection& connection) { return !connection.problem.empty(); });
    for (Connection& connection : accepted_) {
        if (connection.answers == connection.requests) continue;
        const Header answer{
            .requests = connection.requests, .damaged = damaged_[{connection.peer, connection.test}], .is_answer = 1};
        if (send(connection, answer, 0)) connection.answers = connection.requests;
    }
    if (now - last_event_ > longest_spin) sleep_briefly();
}

void Prober::sleep_briefly() {
    std::vector<pollfd> descriptors;
    for (const auto& transport : transports_) {
        shunt_btl* btl = transport->btl;
        if (SHUNT_BTL_HAS(btl, prepare_to_sleep) && btl->prepare_to_sleep(btl) == 0) return;
        descriptors.push_back({btl->wait_fd, POLLIN, 0});
    }
    // Short, since a BTL may have no descriptor, and the launcher has none.
    const timespec limit{0, 500 * microsecond};
    ppoll(descriptors.data(), descriptors.size(), &limit, nullptr);
}

bool Prober::serve_until(const std::function<bool()>& done, Nanos limit) {
    for (const Nanos start = monotonic_now(); !done(); progress()) {
        if (monotonic_now() - start > limit) return false;
    }
    return true;
}

bool Prober::send_request(Connection& connection, std::size_t length) {
    if (!send(connection, {}, length)) return false;
    ++connection.requests;
    return true;
}

bool Prober::send(Connection& connection, Header header, std::size_t length) {
    if (!connection.is_connected || connection.sends_pending >= most_sends_pending) return false;
    header.job = job_hash_;
    header.rank = job_->identity().rank;
    header.test = connection.test;
    header.crc = header.right_crc();
    const shunt_btl_result result = connection.btl.send(connection.endpoint, &header, sizeof header, pattern_.data(),
                                                        length, length != 0 ? &connection : nullptr);
    connection.sends_pending += result == SHUNT_BTL_PENDING;
    if (result != SHUNT_BTL_AGAIN) last_event_ = monotonic_now();
    return result != SHUNT_BTL_AGAIN;
}

void Prober::receive(Connection& connection, std::string_view header_bytes, std::string_view payload) {
    Header header;
    header_bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
    if (header_bytes.size() == sizeof header && header.crc != header.right_crc()) {
        connection.problem = "a header came damaged";
        return note_damage(connection);
    }
    if (header_bytes.size() != sizeof header || header.job != job_hash_ ||
        (connection.peer >= 0 && header.rank != connection.peer)) {
        connection.problem = "it leads to another machine or process";
    } else if (header.is_answer != 0) {
        connection.answers = header.requests;
        connection.damaged = std::max(connection.damaged, header.damaged);
    } else {
        connection.peer = header.rank;
        connection.test = header.test;
        ++connection.requests;
        if (!pattern_.starts_with(payload)) note_damage(connection);
    }
}

// The end that accepts keeps its count apart, to tell it over the next connection if this one ends.
void Prober::note_damage(Connection& connection) {
    const auto is_this = [&](const Connection& one) { return &one == &connection; };
    const bool was_accepted = std::any_of(accepted_.begin(), accepted_.end(), is_this);
    ++(was_accepted ? damaged_[{connection.peer, connection.test}] : connection.damaged);
}

} // namespace shunt::rails
