// All the ways to one peer. route_plan.cpp finds them, route.cpp decides which to open and when, and
// route_handshake.cpp agrees with the peer on each connection.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "mca/bml/r2/journal.hpp"
#include "mca/bml/r2/path.hpp"

namespace shunt::bml::r2 {

// What a process's routes have in common.
struct Surroundings {
    Job& job;
    const Settings& settings;
    Switchboard& switchboard;
    Journal& journal;
    Client* client = nullptr;
    bool departures_expected = false;
    Nanos certain_at = 0; // see Bml::Outage
};

class Route {
public:
    Route(Surroundings& surroundings, int peer, Card card);

    const std::vector<std::unique_ptr<Path>>& paths() const { return paths_; }
    Path* best_lane() const;

    // Opens what should be open, and judges what has happened. Returns when it next needs a call. Not from an upcall.
    Nanos advance(Nanos now);

    // Each of the rest only takes note, and needs advance() afterwards.
    bool want_all_lanes() { return !std::exchange(wants_all_lanes_, true); }
    void test_if_silent();
    void own_card_changed();
    std::string give_up();

    void connected(Connection& connection);
    void greeted(Connection& connection, const Frame& hello, Card card);
    void heard(Connection& connection, const Frame& frame, std::string_view payload);
    void welcome_sent(Connection& connection) { bring_up(*connection.path); }
    void closed(Connection& connection);
    // False if no lane is up to carry the reply.
    bool answer_on_lane(std::uint64_t question);

    std::optional<Bml::Outage> outage(Nanos now) const;
    void forgive_churn() { quick_losses_ = 0; }

    ListLink<Route> stirred;
    bool is_stirred = false;
    Nanos next_advance = never;

private:
    // route_plan.cpp
    void plan();
    Path* find_path(std::uint16_t local, std::uint16_t remote) const;
    Path& path_for(std::uint16_t local, std::uint16_t remote);
    shunt_btl_peer address_of(std::uint16_t remote) const;
    void update_card(Card card);
    std::string describe_rails() const;

    // route.cpp
    Nanos seek_any_lane(Nanos now);
    Nanos ask_before_first_lane(Nanos now);
    Nanos seek_better_lanes(const Path& best, Nanos now);
    Nanos tend_handshakes(Nanos now);
    Nanos judge_silence(Nanos now);
    bool is_hopeless() const { return paths_.empty() && !awaits_address_; }
    bool has_lasting_lane(Nanos now) const;
    bool peer_host_answers() const;
    Nanos refusals_since() const;
    void abort_for_dead_peer(const std::string& evidence);
    void tell_losses(const Path* replacement);
    void note_up(Path& path);
    void note_loss(Path& path, Nanos now);
    void note_failure(Path& path, const Connection& connection);

    // route_handshake.cpp
    Frame frame_for(Kind kind, const Path* path = nullptr) const;
    void dial(Path& path);
    void adopt(Path& path, Connection& connection);
    void abandon(Path& path, const char* cause);
    void commit_to_sort_of(const Path& path);
    void welcomed(Connection& connection, const Frame& welcome);
    void bring_up(Path& path);
    void heard_of_loss(const Frame& notice);
    void heard_address(const Frame& reply, std::string_view payload);
    void announce_losses();

    Surroundings& around_;
    int peer_;
    bool same_host_;
    Card card_;
    std::vector<std::unique_ptr<Path>> paths_; // best first
    bool plan_is_stale_ = true;
    bool awaits_address_ = false;        // a module that could be paired has no address yet
    bool better_module_unknown_ = false; // and that one would outrank every path

    bool wants_all_lanes_ = false;
    bool losses_to_announce_ = false;
    bool ever_up_ = false;
    bool lane_cannot_fail_ = false;
    bool given_up_ = false;
    Nanos laneless_since_;
    bool in_outage_ = false;
    unsigned quick_losses_ = 0; // in a row, with no lane lasting
    Nanos first_quick_loss_ = 0;
    Nanos last_loss_ = 0;
    bool told_unanswered_ = false;
    std::uint64_t received_when_tested_ = 0;

    std::uint64_t questions_ = 0;
    Connection* asking_ = nullptr;
    std::uint64_t first_question_ = 0;
};

} // namespace shunt::bml::r2
