#include "mca/bml/r2/wireup/handshake.hpp"

namespace shunt::bml::r2 {
namespace {

using Role = Connection::Role;

constexpr Nanos ping_interval = second;
constexpr Nanos unanswered_notice = 60 * second;

} // namespace

void Handshake::drop(Connection* connection, std::string_view cause) {
    if (connection) context_.connections.mark_failed(*connection, std::string(cause));
}

void Handshake::dial(Path& path) {
    SHUNT_ASSERT(!path.connection && !path.banned);
    Connection& connection =
        context_.connections.connect(*path.local, paths_.address_of(path.remote_number), Role::dialling);
    connection.route = &route_;
    connection.path = &path;
    connection.dial = ++path.our_dials;
    path.connection = &connection;
    path.question = 0;
    path.address_is_fresh = false;
}

void Handshake::dial_for_addresses(const Path& path) {
    first_question_ = ++questions_;
    asking_ = &context_.connections.connect(*path.local, paths_.address_of(path.remote_number), Role::asking);
    asking_->route = &route_;
}

Frame Handshake::opening_frame(Kind kind, const Path& path) const {
    Frame frame = paths_.frame(kind, &path);
    if (path.health != Health::well) frame.flags = Frame::doubted;
    return frame;
}

void Handshake::connected(Connection& connection) {
    Frame frame = paths_.frame(Kind::address_request);
    if (connection.role == Role::asking) {
        frame.question = first_question_;
    } else {
        frame = opening_frame(Kind::hello, *connection.path);
        frame.sender_dial = connection.dial;
        frame.receiver_dial = connection.path->their_closed;
        connection.role = Role::greeting;
    }
    context_.connections.post(connection, frame, context_.connections.transports().encoded_addresses());
}

void Handshake::greeted(Connection& connection, const Frame& hello, PeerAddresses addresses) {
    ConnectionManager& connections = context_.connections;
    paths_.update_addresses(std::move(addresses));
    const std::deque<Module>& modules = connections.transports().modules();
    if (hello.receiver_module >= modules.size() || hello.sender_module >= paths_.addresses().modules.size() ||
        modules[hello.receiver_module].transport != connection.transport) {
        return drop(&connection, "it asked for a lane that cannot be had");
    }
    Path& path = paths_.find_or_add(hello.receiver_module, hello.sender_module);
    const std::uint64_t latest =
        std::max(path.their_dials, path.crossed_connection ? path.crossed_connection->dial : 0);
    if (path.banned || hello.sender_dial <= latest) return drop(&connection, "an abandoned attempt");

    connection.route = &route_;
    connection.dial = hello.sender_dial;
    connection.peer_doubts_it = (hello.flags & Frame::doubted) != 0;
    // To itself a rank needs both ends of the connection: it sends on the one that it dialled, and hears on this one.
    if (paths_.is_to_self()) {
        if (!path.connection || path.connection->dial != connection.dial || path.far_end) {
            return drop(&connection, "an abandoned attempt");
        }
        connections.admit(connection, Role::lane);
        path.far_end = &connection;
        return connections.post(connection, paths_.frame(Kind::welcome, &path));
    }
    connection.path = &path;
    drop(std::exchange(path.crossed_connection, nullptr), "an abandoned attempt");
    const bool tie =
        path.is_in(Role::greeting) && !path.connection->has_failed && path.connection->dial > hello.receiver_dial;
    if (!tie || !paths_.we_are_lower()) return adopt(path, connection);
    // Ours wins, and the peer will drop this one when it sees ours. Closing it now would look like a failure.
    connections.admit(connection, Role::crossed);
    path.crossed_connection = &connection;
}

void Handshake::adopt(Path& path, Connection& connection) {
    drop(path.connection, reported_by_peer);
    path.crossed_connection = nullptr;
    path.connection = &connection;
    path.their_dials = std::max(path.their_dials, connection.dial);
    path.question = 0;
    path.address_is_fresh = false;
    paths_.commit_to_sort_of(path);
    context_.connections.admit(connection, Role::welcoming);
    Frame welcome = opening_frame(Kind::welcome, path);
    welcome.sender_dial = path.our_dials;
    context_.connections.post(connection, welcome);
}

void Handshake::abandon_all(const char* cause) {
    drop(asking_, cause);
    for (const auto& path : paths_) {
        drop(path->connection, cause);
        drop(path->crossed_connection, cause);
    }
}

bool Handshake::heard(Connection& connection, const Frame& frame, std::string_view payload) {
    const bool on_lane = connection.role == Role::lane;
    if (frame.kind == Kind::welcome && connection.role == Role::greeting)
        welcomed(connection, frame);
    else if (frame.kind == Kind::lost && on_lane)
        heard_of_loss(frame);
    else if (frame.kind == Kind::close_request && on_lane)
        heard_close_request(frame);
    else if (frame.kind == Kind::address_request && on_lane)
        send_addresses(frame.question);
    else if (frame.kind == Kind::address_reply && (on_lane || &connection == asking_))
        heard_addresses(frame, payload);
    else
        return frame.kind == Kind::ping;
    return true;
}

void Handshake::welcomed(Connection& connection, const Frame& welcome) {
    Path& path = *connection.path;
    path.their_dials = std::max(path.their_dials, welcome.sender_dial);
    connection.peer_doubts_it = (welcome.flags & Frame::doubted) != 0;
    if (Connection* crossed = path.crossed_connection; crossed && !crossed->has_failed) {
        // A later attempt means that the peer has already lost the connection that it is welcoming.
        if (crossed->dial > path.their_dials) return adopt(path, *crossed);
        drop(crossed, "it lost the tie");
    }
    paths_.commit_to_sort_of(path);
    bring_up(path);
}

void Handshake::bring_up(Path& path) {
    Connection& connection = *path.connection;
    SHUNT_ASSERT(!connection.has_failed && !path.endpoint);
    connection.role = Role::lane;
    connection.lane = &path;
    if (path.far_end && !path.far_end->has_failed) path.far_end->lane = &path;
    path.endpoint = connection.endpoint;
    path.peer_may_think_it_up = false;
    has_notices_ = true;
    listener_.lane_opened(path);
    context_.client->lane_up(path);
}

void Handshake::closed(Connection& connection) {
    if (&connection == asking_) asking_ = nullptr;
    for (const auto& one : paths_) {
        if (one->far_end == &connection) one->far_end = nullptr;
    }
    if (!connection.path) return;
    Path& path = *connection.path;
    if (path.far_end) std::exchange(path.far_end, nullptr)->lane = nullptr; // it will see the close
    if (path.crossed_connection == &connection) path.crossed_connection = nullptr;
    if (connection.role == Role::crossed) return;

    const bool superseded = path.connection != &connection;
    if (!superseded) path.connection = nullptr;
    if (connection.role != Role::dialling) {
        std::uint64_t& last_closed = connection.ours ? path.our_closed : path.their_closed;
        last_closed = std::max(last_closed, connection.dial);
        path.peer_may_think_it_up = has_notices_ = true;
    }
    if (connection.role == Role::lane) {
        path.endpoint = nullptr;
        connection.client_state = path.client_state;
        context_.client->lane_closed(path);
    }
    if (connection.role == Role::lane || !superseded) listener_.connection_ended(path, connection);
}

// A hello may wait for ever, since the peer may only be stopped. But the peer may also have dropped the connection
// unseen, which a ping brings out. If the peer has an attempt of its own waiting, that then takes the place of ours.
Nanos Handshake::advance(Nanos now) {
    Nanos next = never;
    for (const auto& path : paths_) {
        Connection* crossed = path->crossed_connection;
        if (crossed && !crossed->has_failed && !path->connection) adopt(*path, *crossed);
        if (!path->is_in(Role::greeting)) continue;
        Connection& connection = *path->connection;
        if (now >= std::max(path->next_ping, connection.since + ping_interval)) {
            path->next_ping = now + ping_interval;
            if (connection.outbox.empty()) context_.connections.post(connection, paths_.frame(Kind::ping));
        }
        next = std::min(next, std::max(path->next_ping, connection.since + ping_interval));
        if (now >= connection.since + unanswered_notice && !paths_.best_lane() &&
            !std::exchange(told_unanswered_, true)) {
            context_.reporter.unanswered(*path, now - connection.since);
        }
    }
    return next;
}

bool Handshake::peer_host_answers() const {
    return paths_.any([](const Path& path) { return path.is_in(Role::greeting) || path.is_in(Role::welcoming); });
}

void Handshake::request_close(Path& path, Closing why) {
    SHUNT_ASSERT(path.is_up() && !path.cannot_fail);
    if (path.connection->closing != Closing::no) return;
    path.connection->closing = why;
    path.connection->closing_is_our_request = has_notices_ = true;
}

// Only one side may have noticed a loss. Notices are sent again whenever a lane comes or goes.
void Handshake::send_notices() {
    if (!std::exchange(has_notices_, false)) return;
    for (const auto& path : paths_) {
        if (path->peer_may_think_it_up) {
            Frame notice = paths_.frame(Kind::lost, path.get());
            notice.sender_dial = path->our_closed;
            notice.receiver_dial = path->their_closed;
            paths_.post_on_every_lane(notice);
        }
        if (path->is_up() && path->connection->closing_is_our_request && path.get() != paths_.best_lane()) {
            const Connection& connection = *path->connection;
            Frame request = paths_.frame(Kind::close_request, path.get());
            request.state = static_cast<std::uint8_t>(connection.closing);
            (connection.ours ? request.sender_dial : request.receiver_dial) = connection.dial;
            paths_.post_on_every_lane(request, {}, path.get());
        }
    }
}

void Handshake::heard_of_loss(const Frame& notice) {
    Path* path = paths_.find(notice);
    if (!path) return;
    path->their_dials = std::max(path->their_dials, notice.sender_dial);
    Connection* connection = path->connection;
    if (connection && connection->dial <= (connection->ours ? notice.receiver_dial : notice.sender_dial)) {
        drop(connection, reported_by_peer);
    }
}

// The peer closes its own end when it hears that this one is closed.
void Handshake::heard_close_request(const Frame& request) {
    const Path* path = paths_.find(request);
    Connection* connection = path && !path->cannot_fail ? path->connection : nullptr;
    if (!connection || connection->dial != (connection->ours ? request.receiver_dial : request.sender_dial)) return;
    connection->closing = static_cast<Closing>(request.state) == Closing::idle ? Closing::idle : Closing::to_reopen;
    drop(connection, reported_by_peer);
}

void Handshake::request_addresses(Path& path, const Path& carrier) {
    // A peer that reads nothing must not make our requests pile up.
    if (carrier.connection->outbox.size() >= paths_.size()) return;
    if (path.question == 0) path.question = ++questions_;
    Frame request = paths_.frame(Kind::address_request, &path);
    request.question = path.question;
    context_.connections.post(*carrier.connection, request);
}

bool Handshake::send_addresses(std::uint64_t question) {
    const Path* lane = paths_.best_lane();
    if (!lane) return false;
    Frame reply = paths_.frame(Kind::address_reply);
    reply.question = question;
    context_.connections.post(*lane->connection, reply, context_.connections.transports().encoded_addresses());
    return true;
}

// A reply is only news. It connects nothing, so a late or repeated one finds nobody waiting and does no harm.
void Handshake::heard_addresses(const Frame& reply, std::string_view payload) {
    std::optional<PeerAddresses> addresses = PeerAddresses::decode(payload);
    if (!addresses) return;
    paths_.update_addresses(std::move(*addresses));
    if (reply.question == 0) return;
    if (reply.question == first_question_) drop(asking_, "answered");
    for (const auto& path : paths_) {
        if (path->question != reply.question) continue;
        path->question = 0;
        path->address_is_fresh = true;
    }
}

} // namespace shunt::bml::r2
