#include "mca/bml/r2/core/connection_manager.hpp"

#include <cstring>
#include <utility>

#include "framework/util/c_callback.hpp"
#include "framework/util/text.hpp"

namespace shunt::bml::r2 {
namespace {

constexpr Nanos longest_unidentified = 10 * second;
// Beyond one for each known process, so that a flood of silent connections cannot use up our descriptors.
constexpr std::size_t spare_unidentified = 64;

ConnectionManager& manager_of(const Connection* connection) {
    return *connection->transport->connections;
}

// For the upcalls that allocate: an exception must not unwind through a BTL.
template <class Work>
auto guarded(Work work) {
    try {
        return work();
    } catch (const std::exception&) {
        end_for_exception();
    }
}

} // namespace

ConnectionManager::ConnectionManager(const std::vector<Framework::Selected>& btls, Job& job, const Settings& settings,
                                     Listener& listener)
    : job_(job), settings_(settings), listener_(listener), transports_(btls, job, settings, *this) {}

ConnectionManager::~ConnectionManager() {
    for (Connection& connection : all_) {
        if (connection.endpoint) connection.transport->btl->close(connection.endpoint);
        delete &connection;
    }
}

void ConnectionManager::install_upcalls(shunt_btl_host& host) {
    host.accepted = [](auto... arguments) { return guarded([&] { return on_accepted(arguments...); }); };
    host.received = on_received;
    host.connected = [](Connection* connection) {
        if (connection->has_failed || std::exchange(connection->connected, true)) return;
        guarded([&] { manager_of(connection).listener_.connected(*connection); });
    };
    host.place = [](Connection* connection, const void* header, std::size_t header_length, std::size_t length) {
        return connection->lane ? connection->client->place(*connection->lane, header, header_length, length) : nullptr;
    };
    host.completed = [](Connection* connection, void* token) {
        if (connection->lane) guarded([&] { connection->client->completed(*connection->lane, token); });
    };
    host.failed = [](Connection* connection, shunt_btl_cause cause, const char* detail) {
        if (!connection->has_failed) connection->failure = cause;
        guarded([&] { manager_of(connection).mark_failed(*connection, detail ? detail : "failed"); });
    };
    host.has_other_lane = [](Connection* connection) -> int {
        return guarded([&] { return manager_of(connection).listener_.has_other_lane(*connection); });
    };
    host.closed = [](Connection* connection) {
        SHUNT_ASSERT(connection->is_closed && connection->endpoint);
        connection->endpoint = nullptr;
        manager_of(connection).defer_work(*connection);
    };
}

Connection* ConnectionManager::on_accepted(const shunt_btl_host* host, shunt_btl_endpoint* endpoint) {
    auto& transport = *static_cast<Transport*>(const_cast<shunt_btl_host*>(host));
    ConnectionManager& self = *transport.connections;
    Connection& connection = self.create(transport);
    connection.endpoint = endpoint;
    connection.connected = true;
    self.unidentified_.push_back(connection);
    if (++self.unidentified_count_ > static_cast<std::size_t>(self.job_.processes().size()) + spare_unidentified) {
        for (Connection& oldest : self.unidentified_) {
            if (oldest.has_failed) continue;
            self.mark_failed(oldest, "too many connections have said nothing");
            break;
        }
    }
    return &connection;
}

void ConnectionManager::on_received(Connection* connection, const void* header, std::size_t header_length,
                                    const void* payload, std::size_t length) {
    Lane* lane = connection->lane;
    if (lane && header_length != 0 && *static_cast<const std::uint8_t*>(header) >= first_client_kind) [[likely]] {
        lane->bytes_received += header_length + length;
        return connection->client->received(header, header_length, payload, length, *lane);
    }
    on_own_fragment(connection, header, header_length, payload, length);
}

// Out of line, so that the path above has no registers to save for it.
[[gnu::noinline]] void ConnectionManager::on_own_fragment(Connection* connection, const void* header,
                                                          std::size_t header_length, const void* payload,
                                                          std::size_t length) {
    if (!connection->has_failed)
        guarded([&] { manager_of(connection).hear(*connection, header, header_length, payload, length); });
}

void ConnectionManager::hear(Connection& connection, const void* header, std::size_t header_length, const void* payload,
                             std::size_t length) {
    Frame frame{};
    if (header_length == sizeof frame) std::memcpy(&frame, header, sizeof frame);
    if (header_length != sizeof frame || frame.version != protocol_version ||
        frame.secret != transports_.addresses().secret) {
        return mark_failed(connection, "the other end is not a process of this job");
    }
    listener_.heard(connection, frame, {static_cast<const char*>(payload), length});
}

Connection& ConnectionManager::create(Transport& transport) {
    auto* connection = new Connection{.client = client_, .transport = &transport, .since = settings_.now()};
    all_.push_back(*connection);
    transports_.count_endpoint(transport, +1);
    return *connection;
}

Connection& ConnectionManager::connect(const Module& module, const shunt_btl_peer& peer, Connection::Role role) {
    SHUNT_ASSERT(!transports_.is_in_btl());
    Connection& connection = create(*module.transport);
    connection.role = role;
    connection.ours = true;
    shunt_btl* btl = module.transport->btl;
    errno = EADDRNOTAVAIL;
    if (peer.address_length != 0) connection.endpoint = btl->connect(btl, module.index, &peer, &connection);
    if (const int error = errno; !connection.endpoint) {
        mark_failed(connection, error_text(error) + (error == EMFILE ? "; raise ulimit -n" : ""));
    }
    return connection;
}

void ConnectionManager::admit(Connection& connection, Connection::Role role) {
    stop_expiry(connection);
    connection.role = role;
    connection.since = settings_.now();
}

void ConnectionManager::stop_expiry(Connection& connection) {
    if (connection.role != Connection::Role::unidentified && connection.role != Connection::Role::answering) return;
    unidentified_.remove(connection);
    --unidentified_count_;
}

void ConnectionManager::post(Connection& connection, const Frame& frame, std::string payload) {
    SHUNT_ASSERT(connection.connected || connection.has_failed);
    connection.outbox.push_back({frame, std::move(payload)});
    defer_work(connection);
}

void ConnectionManager::mark_failed(Connection& connection, std::string cause) {
    if (std::exchange(connection.has_failed, true)) return;
    connection.lane = nullptr;
    connection.cause = std::move(cause);
    defer_work(connection);
}

void ConnectionManager::defer_work(Connection& connection) {
    if (!std::exchange(connection.has_work, true)) with_work_.push_back(connection);
}

// Closing comes first, so that a lane's old connection is gone before its successor is welcomed.
int ConnectionManager::do_deferred_work() {
    SHUNT_ASSERT(!transports_.is_in_btl());
    int events = close_failed();
    for (Connection& connection : with_work_) events += drain_outbox(connection);
    return events;
}

int ConnectionManager::close_failed() {
    int events = 0;
    for (Connection& connection : with_work_) {
        if (!connection.has_failed) continue;
        with_work_.remove(connection);
        connection.has_work = false;
        if (!connection.is_closed) begin_close(connection);
        if (!connection.endpoint) destroy(connection);
        ++events;
    }
    return events;
}

int ConnectionManager::drain_outbox(Connection& connection) {
    shunt_btl* btl = connection.transport->btl;
    auto next = connection.outbox.begin();
    while (next != connection.outbox.end() &&
           btl->send(connection.endpoint, &next->frame, sizeof(Frame), next->payload.data(), next->payload.size(),
                     nullptr) != SHUNT_BTL_AGAIN) {
        ++next;
    }
    const auto sent = static_cast<int>(next - connection.outbox.begin());
    connection.outbox.erase(connection.outbox.begin(), next);
    if (connection.outbox.empty()) {
        with_work_.remove(connection);
        connection.has_work = false;
        listener_.outbox_emptied(connection);
    }
    return sent;
}

// The route goes on at once, even if the BTL needs longer: only the client's buffers have to wait for that.
void ConnectionManager::begin_close(Connection& connection) {
    SHUNT_ASSERT(connection.has_failed && !connection.lane);
    const shunt_btl* btl = connection.transport->btl;
    if (connection.endpoint && !SHUNT_BTL_HAS(btl, begin_close))
        btl->close(std::exchange(connection.endpoint, nullptr));
    if (connection.endpoint && btl->begin_close(connection.endpoint) != SHUNT_BTL_PENDING)
        connection.endpoint = nullptr;
    stop_expiry(connection);
    listener_.closed(connection);
    connection.is_closed = true;
    unreleased_.push_back(connection);
}

void ConnectionManager::destroy(Connection& connection) {
    const std::unique_ptr<Connection> owner(&connection);
    transports_.count_endpoint(*connection.transport, -1);
    unreleased_.remove(connection);
    all_.remove(connection);
    if (connection.client_state) client_->lane_released(connection.client_state);
}

// Only a connection that was a lane holds anything up, and only such a one is sure that its route still exists.
void ConnectionManager::release_now(const Route& route) {
    SHUNT_ASSERT(!transports_.is_in_btl());
    for (Connection& connection : unreleased_) {
        if (!connection.client_state || connection.route != &route || !connection.endpoint) continue;
        connection.transport->btl->close(std::exchange(connection.endpoint, nullptr));
        defer_work(connection);
    }
    close_failed();
}

Nanos ConnectionManager::expire_unidentified(Nanos now) {
    for (Connection& connection : unidentified_) {
        if (now < connection.since + longest_unidentified) return connection.since + longest_unidentified;
        mark_failed(connection, "it said nothing");
    }
    return never;
}

} // namespace shunt::bml::r2
