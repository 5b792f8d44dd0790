// One end of a connection: its order, its window, and the watch on a peer that does not acknowledge.
//
//   connect ---> connecting --accept--> open ---> failed
//   the peer's connect -----------------^           |
//                      any of the three --begin_close, with memory lent--> closing
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mca/btl/ofi/ip.hpp"
#include "mca/btl/ofi/messenger.hpp"
#include "mca/btl/ofi/remote_reads.hpp"

namespace shunt::btl::ofi {

class Port;

// A Greeting and the name after it.
struct Greeted {
    static std::optional<Greeted> parse(std::span<const std::byte> body);
    // Returns the length.
    std::size_t write(std::byte* body) const;

    std::uint64_t number;
    std::string_view name;
};

class Endpoint final : public RemoteReads::User {
public:
    Endpoint(Port& port, ConnectionId id, Destination& peer);
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;
    ~Endpoint() = default;

    ConnectionId id() const { return id_; }
    Destination& peer() const { return peer_; }

    void connect(shunt_btl_lane* lane);
    void accept(const Header& request, ConnectionId theirs);

    // As in btl.h.
    void close();
    shunt_btl_result begin_close();
    shunt_btl_result reserve(std::size_t header_length, std::size_t length, void*& payload);
    shunt_btl_result send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                          void* token);
    shunt_btl_result expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure);
    void withdraw(void* exposure);
    shunt_btl_result read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                          void* token);

    // False if the connection is over, which the peer may not know.
    bool on_message(const Header& header, std::span<const std::byte> body);
    // The first cause stands, and the host is told by `report`.
    void fail(std::string detail, shunt_btl_cause cause = SHUNT_BTL_BROKEN);
    // Makes the upcall that is due, if any, and says whether there was one. After `closed` this endpoint is gone.
    bool report();
    // `clock` stands still while this process does not run. True if a timer is running.
    bool run_timers(Nanos clock);

private:
    enum class State { connecting, open, failed, closing };

    // Runs while the peer owes an acknowledgement.
    struct Watch {
        Nanos heard_at; // when it began, or when a probe was last answered
        Nanos next_probe;
        unsigned answers = 0; // that acknowledged nothing new
        Nanos checked_since = never;
        std::optional<TcpCheck> check = {};
    };

    bool is_live() const { return state_ <= State::open; }
    bool is_closing() const override { return state_ == State::closing; }
    void on_read_done(void* token) override;
    void on_read_failure(const std::string& cause) override { fail(cause); }

    Buffer* buffer_for_fragment();
    void write_header(Buffer& buffer, Kind kind, Sequence sequence, std::size_t header_length);
    void send_control(Kind kind, const Greeted* greeting = nullptr, Sequence unnumbered = 0);
    void say_goodbye();

    bool take_acknowledgement(const Header& header);
    void on_numbered(const Header& header, std::span<const std::byte> body);
    void deliver(const Header& header, std::span<const std::byte> body);
    void on_control(Kind kind, std::span<const std::byte> body);
    void on_probe_reply(Sequence probe);
    void end_by_peer(const char* detail);

    void check_host(Nanos clock);

    Port& port_;
    Destination& peer_;
    shunt_btl_lane* lane_ = nullptr;
    ConnectionId id_, their_id_ = 0;
    State state_ = State::connecting;

    Sequence next_to_send_ = 0, acknowledged_ = 0;
    Sequence send_limit_ = 0; // the first that the peer's window does not allow
    Sequence next_expected_ = 0;
    Sequence reported_ = 0; // `next_expected_`, as the peer was last told
    std::uint16_t window_granted_ = least_window;
    bool has_advanced_ = false; // `acknowledged_` has, since the last tick

    // FI_ORDER_SAS orders the matching of messages, but a short one may still complete before a long one.
    std::map<Sequence, std::pair<Header, std::vector<std::byte>>> early_;

    std::optional<Watch> watch_;
    Sequence probes_sent_ = 0;

    std::uint64_t generation_announced_ = 0, their_generation_ = 0;
    std::string their_read_name_;
    Nanos reads_refused_since_ = never;

    std::optional<shunt_btl_cause> unreported_failure_;
    std::string failure_detail_;
};

} // namespace shunt::btl::ofi
