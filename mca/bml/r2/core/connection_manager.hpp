// Every BTL endpoint of this process, from its first moment to its close, and the way in for the BTLs' upcalls.
#pragma once

#include <string>
#include <string_view>

#include "framework/util/intrusive_list.hpp"
#include "mca/bml/bml.hpp"
#include "mca/bml/r2/core/frames.hpp"
#include "mca/bml/r2/core/transports.hpp"

namespace shunt::bml::r2 {
struct Path;
class Route;
} // namespace shunt::bml::r2

// A connection. Only some ever become lanes.
struct shunt_btl_lane {
    enum class Role {
        unidentified, // accepted, and has not yet shown the secret
        answering,    // accepted, and lives only to carry one address reply
        asking,       // made only to carry one address request
        dialling,     // our attempt at a lane, not yet connected
        greeting,     // the same, connected: waiting for the welcome
        crossed,      // the peer's attempt at a lane for which we have sent a hello too
        welcoming,    // the peer's attempt, accepted: the welcome is yet to be sent
        lane,
    };
    struct Outgoing {
        shunt::bml::r2::Frame frame;
        std::string payload;
    };

    shunt::bml::Lane* lane = nullptr; // set while the client's fragments may pass
    shunt::bml::Client* client = nullptr;
    shunt::bml::r2::Transport* transport = nullptr;
    shunt_btl_endpoint* endpoint = nullptr;
    Role role = Role::unidentified;
    bool connected = false;
    shunt::bml::r2::Route* route = nullptr;
    shunt::bml::r2::Path* path = nullptr;
    bool ours = false;      // we dialled
    std::uint64_t dial = 0; // the number that the dialler gave this attempt
    shunt::Nanos since = 0;
    shunt::bml::r2::Closing closing = shunt::bml::r2::Closing::no;
    bool closing_is_our_request = false;
    bool is_retired = false;     // it may end at any moment, because the peer is not in use
    bool peer_doubts_it = false; // said in its hello or welcome

    // A failed connection ignores upcalls. It is closed later, since a BTL must not be re-entered.
    bool has_failed = false;
    shunt_btl_cause failure = SHUNT_BTL_BROKEN;
    std::string cause;
    // Its route has been told. `endpoint` stays set for as long as the BTL may still use buffers.
    bool is_closed = false;
    void* client_state = nullptr; // of the lane that it was

    std::vector<Outgoing> outbox;
    shunt::ListLink<shunt_btl_lane> all, with_work, unidentified, unreleased;
    bool has_work = false;
};

namespace shunt::bml::r2 {

using Connection = shunt_btl_lane;

class ConnectionManager {
public:
    class Listener {
    public:
        // These three come from inside a BTL's call.
        virtual bool has_other_lane(Connection& connection) = 0;
        virtual void connected(Connection& connection) = 0;
        virtual void heard(Connection& connection, const Frame& frame, std::string_view payload) = 0;
        // These two come from do_deferred_work(), and must neither post nor mark anything as failed.
        virtual void outbox_emptied(Connection& connection) = 0;
        // The endpoint is closed, or closing. The listener must forget the connection.
        virtual void closed(Connection& connection) = 0;

    protected:
        ~Listener() = default;
    };

    ConnectionManager(const std::vector<Framework::Selected>& btls, Job& job, const Settings& settings,
                      Listener& listener);
    ~ConnectionManager();

    static void install_upcalls(shunt_btl_host& host);
    void attach(Client& client) { client_ = &client; }
    Transports& transports() { return transports_; }
    const Transports& transports() const { return transports_; }

    // The connection may have failed already.
    Connection& connect(const Module& module, const shunt_btl_peer& peer, Connection::Role role);
    // Gives an accepted connection its role, after which it no longer expires.
    void admit(Connection& connection, Connection::Role role);

    // Both only take note, and so are safe inside an upcall. do_deferred_work() does the rest.
    void post(Connection& connection, const Frame& frame, std::string payload = {});
    void mark_failed(Connection& connection, std::string cause);

    bool has_deferred_work() const { return !with_work_.empty(); }
    // Closes the failed connections, then sends what was posted. Returns how much it got done.
    int do_deferred_work();

    // Waits no longer for the BTLs to finish closing this route's connections, whatever that costs them.
    void release_now(const Route& route);

    // Drops the connections that have stayed unidentified for too long, and returns when the next will have.
    Nanos expire_unidentified(Nanos now);

private:
    static Connection* on_accepted(const shunt_btl_host* host, shunt_btl_endpoint* endpoint);
    static void on_received(Connection* connection, const void* header, std::size_t header_length, const void* payload,
                            std::size_t length);
    Connection& create(Transport& transport);
    static void on_own_fragment(Connection* connection, const void* header, std::size_t header_length,
                                const void* payload, std::size_t length);
    void hear(Connection& connection, const void* header, std::size_t header_length, const void* payload,
              std::size_t length);
    void stop_expiry(Connection& connection);
    void defer_work(Connection& connection);
    int close_failed();
    int drain_outbox(Connection& connection);
    void begin_close(Connection& connection);
    void destroy(Connection& connection);

    const Job& job_;
    const Settings& settings_;
    Listener& listener_;
    Client* client_ = nullptr;
    IntrusiveList<Connection, &Connection::all> all_;
    IntrusiveList<Connection, &Connection::with_work> with_work_;
    IntrusiveList<Connection, &Connection::unidentified> unidentified_; // also those being answered, oldest first
    std::size_t unidentified_count_ = 0;
    IntrusiveList<Connection, &Connection::unreleased> unreleased_; // closed, but not yet by the BTL
    Transports transports_;
};

} // namespace shunt::bml::r2
