// Agreeing with the peer on which connection is a lane: greetings, ties, notices of loss, and the address exchange.
#include <algorithm>

#include "mca/bml/r2/route.hpp"

namespace shunt::bml::r2 {
namespace {

using Role = Connection::Role;

constexpr const char* peer_said_so = "reported by the peer";

} // namespace

Frame Route::frame_for(Kind kind, const Path* path) const {
    Frame frame{.kind = kind, .secret = card_.secret, .sender = around_.job.identity().rank};
    if (path) {
        frame.sender_module = path->local_number;
        frame.receiver_module = path->remote_number;
    }
    return frame;
}

void Route::dial(Path& path) {
    Connection& connection = around_.switchboard.connect(*path.local, address_of(path.remote_number), Role::dialling);
    connection.route = this;
    connection.path = &path;
    connection.dial = ++path.our_dials;
    path.connection = &connection;
    path.question = 0;
    path.address_is_fresh = false;
}

void Route::connected(Connection& connection) {
    Frame frame = frame_for(Kind::hello, connection.path);
    if (connection.role == Role::asking) {
        frame.kind = Kind::address_request;
        frame.question = first_question_;
    } else {
        frame.sender_dial = connection.dial;
        frame.receiver_dial = connection.path->their_closed;
        connection.role = Role::greeting;
    }
    around_.switchboard.post(connection, frame, around_.switchboard.transports().encoded_card());
}

void Route::greeted(Connection& connection, const Frame& hello, Card card) {
    Switchboard& switchboard = around_.switchboard;
    update_card(std::move(card));
    const std::vector<Module>& modules = switchboard.transports().modules();
    if (given_up_ || hello.receiver_module >= modules.size() || hello.sender_module >= card_.modules.size() ||
        modules[hello.receiver_module].transport != connection.transport) {
        return switchboard.doom(connection, "it asked for a lane that cannot be had");
    }
    if (!find_path(hello.receiver_module, hello.sender_module)) plan_is_stale_ = true;
    Path& path = path_for(hello.receiver_module, hello.sender_module);
    const std::uint64_t latest = std::max(path.their_dials, path.rival ? path.rival->dial : 0);
    if (path.banned || hello.sender_dial <= latest) return switchboard.doom(connection, "an abandoned attempt");

    connection.route = this;
    connection.dial = hello.sender_dial;
    // To itself a rank needs both ends of the connection: it sends on the one that it dialled, and hears on this one.
    if (peer_ == around_.job.identity().rank) {
        if (!path.connection || path.connection->dial != connection.dial || path.far_end) {
            return switchboard.doom(connection, "an abandoned attempt");
        }
        switchboard.admit(connection, Role::lane);
        path.far_end = &connection;
        return switchboard.post(connection, frame_for(Kind::welcome, &path));
    }
    connection.path = &path;
    if (path.rival) switchboard.doom(*std::exchange(path.rival, nullptr), "an abandoned attempt");
    const bool tie = path.connection && !path.connection->doomed && path.connection->role == Role::greeting &&
                     path.connection->dial > hello.receiver_dial;
    if (!tie || peer_ < around_.job.identity().rank) return adopt(path, connection);
    // Ours wins, and the peer will drop this one when it sees ours. Closing it now would look like a failure.
    switchboard.admit(connection, Role::rival);
    path.rival = &connection;
}

void Route::adopt(Path& path, Connection& connection) {
    abandon(path, peer_said_so);
    path.rival = nullptr;
    path.connection = &connection;
    path.their_dials = std::max(path.their_dials, connection.dial);
    path.question = 0;
    path.address_is_fresh = false;
    commit_to_sort_of(path);
    around_.switchboard.admit(connection, Role::welcoming);
    Frame welcome = frame_for(Kind::welcome, &path);
    welcome.sender_dial = path.our_dials;
    around_.switchboard.post(connection, welcome);
}

void Route::abandon(Path& path, const char* cause) {
    if (path.connection) around_.switchboard.doom(*path.connection, cause);
}

// Nothing is kept for replay on a lane that cannot fail, so the stream can never move to or from one.
void Route::commit_to_sort_of(const Path& path) {
    lane_cannot_fail_ = path.cannot_fail;
    for (const auto& other : paths_) {
        if (other.get() == &path || (!other->cannot_fail && !path.cannot_fail)) continue;
        other->banned = true;
        abandon(*other, "another transport is in use");
        if (other->rival) around_.switchboard.doom(*other->rival, "another transport is in use");
    }
}

void Route::heard(Connection& connection, const Frame& frame, std::string_view payload) {
    const bool on_lane = connection.role == Role::lane;
    if (frame.sender != peer_) return around_.switchboard.doom(connection, "another rank answered");
    if (frame.kind == Kind::ping) return;
    if (frame.kind == Kind::welcome && connection.role == Role::greeting) return welcomed(connection, frame);
    if (frame.kind == Kind::lost && on_lane) return heard_of_loss(frame);
    if (frame.kind == Kind::address_request && on_lane) return static_cast<void>(answer_on_lane(frame.question));
    if (frame.kind == Kind::address_reply && (on_lane || &connection == asking_)) return heard_address(frame, payload);
    around_.switchboard.doom(connection, "it broke the handshake");
}

void Route::welcomed(Connection& connection, const Frame& welcome) {
    Path& path = *connection.path;
    path.their_dials = std::max(path.their_dials, welcome.sender_dial);
    if (path.rival && !path.rival->doomed) {
        // A later attempt means that the peer has already lost the connection that it is welcoming.
        if (path.rival->dial > path.their_dials) return adopt(path, *path.rival);
        around_.switchboard.doom(*path.rival, "it lost the tie");
    }
    commit_to_sort_of(path);
    bring_up(path);
}

void Route::bring_up(Path& path) {
    Connection& connection = *path.connection;
    connection.role = Role::lane;
    connection.lane = &path;
    if (path.far_end && !path.far_end->doomed) path.far_end->lane = &path;
    path.endpoint = connection.endpoint;
    path.peer_may_think_it_up = false;
    losses_to_announce_ = true;
    note_up(path);
    around_.client->lane_up(path);
}

void Route::closed(Connection& connection) {
    if (&connection == asking_) asking_ = nullptr;
    for (const auto& one : paths_) {
        if (one->far_end == &connection) one->far_end = nullptr;
    }
    if (!connection.path) return;
    Path& path = *connection.path;
    if (path.far_end) std::exchange(path.far_end, nullptr)->lane = nullptr; // it will see the close
    if (path.rival == &connection) path.rival = nullptr;
    if (connection.role == Role::rival) return;

    const bool superseded = path.connection != &connection;
    if (!superseded) path.connection = nullptr;
    if (connection.role != Role::dialling) {
        std::uint64_t& last_closed = connection.ours ? path.our_closed : path.their_closed;
        last_closed = std::max(last_closed, connection.dial);
        path.peer_may_think_it_up = losses_to_announce_ = true;
    }
    if (connection.role == Role::lane) {
        path.endpoint = nullptr;
        around_.client->lane_closed(path);
    }
    if (!given_up_ && (connection.role == Role::lane || !superseded)) note_failure(path, connection);
}

// Only one side may have noticed. Any lane may be the next to die, so every lane carries every notice.
void Route::announce_losses() {
    for (const auto& path : paths_) {
        if (!path->peer_may_think_it_up) continue;
        Frame notice = frame_for(Kind::lost, path.get());
        notice.sender_dial = path->our_closed;
        notice.receiver_dial = path->their_closed;
        for (const auto& carrier : paths_) {
            if (carrier->is_up()) around_.switchboard.post(*carrier->connection, notice);
        }
    }
}

void Route::heard_of_loss(const Frame& notice) {
    Path* path = find_path(notice.receiver_module, notice.sender_module);
    if (!path) return;
    path->their_dials = std::max(path->their_dials, notice.sender_dial);
    const Connection* connection = path->connection;
    if (connection && connection->dial <= (connection->ours ? notice.receiver_dial : notice.sender_dial)) {
        abandon(*path, peer_said_so);
    }
}

bool Route::answer_on_lane(std::uint64_t question) {
    const Path* lane = best_lane();
    if (!lane) return false;
    Frame reply = frame_for(Kind::address_reply);
    reply.question = question;
    around_.switchboard.post(*lane->connection, reply, around_.switchboard.transports().encoded_card());
    return true;
}

// A reply is only news. It connects nothing, so a late or repeated one finds nobody waiting and does no harm.
void Route::heard_address(const Frame& reply, std::string_view payload) {
    std::optional<Card> card = Card::decode(payload);
    if (!card) return;
    update_card(std::move(*card));
    if (reply.question == 0) return;
    if (asking_ && reply.question == first_question_) around_.switchboard.doom(*asking_, "answered");
    for (const auto& path : paths_) {
        if (path->question != reply.question) continue;
        path->question = 0;
        path->address_is_fresh = true;
    }
}

} // namespace shunt::bml::r2
