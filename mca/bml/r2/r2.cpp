// The BML: hands each connection's news to the peer's route, and keeps the routes' timers.
#include "mca/bml/r2/r2.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "mca/bml/r2/idle_routes.hpp"

namespace shunt::bml::r2 {
namespace {

constexpr Nanos idle_poll_interval = 200 * microsecond;
constexpr Nanos tick_interval = 10 * millisecond;
constexpr Nanos longest_gap = 2500 * millisecond;
constexpr Nanos time_to_redial = 2 * second;
constexpr Nanos longest_wait_of_a_line = 60 * second; // of an incident, for the ranks to choose who says it
constexpr Nanos address_check_interval = 500 * millisecond;

constexpr Nanos survey_interval = 250 * millisecond;
constexpr std::uint64_t busy_bytes = 8 << 10; // between two surveys
// Ranks that outnumber the cores answer late, which makes a check look slow, and they have no time to spare.
constexpr Nanos fewer_checks_when_oversubscribed = 4;

// A wildcard receive waits for every peer, and must not open thousands of idle lanes at once.
constexpr Nanos time_per_reopening_for_a_watch = second / 64;

constexpr std::uint64_t DeviceCounters::*event_counters[] = {
    &DeviceCounters::failovers,          &DeviceCounters::failbacks,
    &DeviceCounters::suspicions,         &DeviceCounters::demotions,
    &DeviceCounters::demotions_for_loss, &DeviceCounters::demotions_for_rate,
    &DeviceCounters::demotions_for_mtu,  &DeviceCounters::demotions_for_checksum,
    &DeviceCounters::recoveries,         &DeviceCounters::checksum_errors};

class R2 final : public Bml, ConnectionManager::Listener {
public:
    R2(Job& job, const std::vector<Framework::Selected>& btls, Settings settings)
        : settings_(std::move(settings)),
          job_(job),
          reporter_(job, settings_),
          connections_(btls, job, settings_, *this),
          context_{job, settings_, connections_, reporter_} {
        context_.devices.resize(connections_.transports().modules().size());
        job.publish(connections_.transports().encoded_addresses());
    }

    ~R2() override {
        reporter_.incidents().print_due(never);
        if (settings_.report_at_end) reporter_.report(used_paths());
    }

    void attach(Client& client) override {
        context_.client = &client;
        connections_.attach(client);
    }

    Lane* best_lane(int peer) const override {
        const Route* route = find_route(peer);
        return route ? route->paths.best_lane() : nullptr;
    }

    void want_lane(int peer) override {
        if (Route* route = route_to(peer)) want(*route, settings_.now());
    }

    void want_all_lanes(int peer) override {
        want_lane(peer);
        if (Route* route = find_route(peer); route && route->dialer.want_all_lanes()) schedule(*route);
    }

    void want_standby(int peer) override {
        Route* route = route_to(peer);
        if (!route) return;
        const Nanos now = settings_.now();
        schedule(*route).want(now);
        route->dialer.want_standby(now);
    }

    void report_stall(Lane& lane, Nanos mute_for) override {
        schedule(route_of(lane)).judge.stalled(static_cast<Path&>(lane), mute_for, settings_.now());
    }

    void report_slow(Lane& lane) override {
        Route& route = route_of(lane);
        if (route.judge.seems_slow(static_cast<Path&>(lane), settings_.now())) schedule(route);
    }

    void reset(Lane& lane) override { schedule(route_of(lane)).reset(static_cast<Path&>(lane)); }

    void reject_fragment(Lane& lane) override {
        connections_.mark_failed(*static_cast<Path&>(lane).connection, "it carried a malformed fragment");
    }

    void watch(int peer) override {
        Route* route = route_to(peer);
        if (!route) return;
        const Nanos now = settings_.now();
        if (route->idle.is_dormant()) {
            if (reopenings_paid_until_ >= now) return;
            reopenings_paid_until_ = std::max(reopenings_paid_until_, now - second) + time_per_reopening_for_a_watch;
        }
        want(*route, now);
        route->test_if_silent();
    }

    Nanos keepalive_interval() const override { return settings_.keepalive_interval; }

    std::vector<Outage> outages() override {
        std::vector<Outage> found;
        if (!outages_possible_) return found;
        const Nanos now = read_clock();
        for (const auto& [peer, route] : active_) {
            if (const std::optional<Outage> outage = route->outage(now)) found.push_back(*outage);
        }
        outages_possible_ = !found.empty();
        return found;
    }

    bool has_no_transport(int peer) const override {
        const Route* route = find_route(peer);
        return route && route->paths.is_hopeless() && !route->reachability.is_ruled_out();
    }

    void forgive_churn(int peer) override { routes_.at(peer)->reachability.forgive_churn(); }

    std::string give_up(int peer) override {
        Route& route = *routes_.at(peer);
        std::string reason = route.give_up();
        release_lanes(route);
        return reason;
    }

    void on_peer_death(DeathHandler handler) override { context_.peer_died = std::move(handler); }

    void take_silence_for_death(Nanos limit) override { context_.silence_limit = limit; }

    bool was_silent(int peer) const override {
        const Route* route = find_route(peer);
        return route && route->reachability.was_silent();
    }

    void exclude(int peer, const std::string& reason) override {
        awaited_peers_.erase(peer);
        Route& route = find_route(peer) ? schedule(*find_route(peer)) : add_route(peer, {});
        route.exclude(reason);
        release_lanes(route);
    }

    void expect_departures() override {
        if (std::exchange(context_.departures_expected, true)) return;
        for (const auto& [peer, route] : routes_) schedule(*route).report_lanes_out_of_use();
        update();
    }

    std::string own_addresses() const override { return connections_.transports().encoded_addresses(); }

    void open_to_other_hosts() override {
        Transports& transports = connections_.transports();
        transports.open_to_other_hosts();
        if (transports.modules().size() == context_.devices.size()) return;
        context_.devices.resize(transports.modules().size());
        transports.refresh_addresses();
        for (const auto& [peer, route] : routes_) schedule(*route).own_addresses_changed();
    }

    void expect_departure(int peer) override { context_.departing_peers.insert(peer); }

    void forget(int peer) override {
        awaited_peers_.erase(peer);
        if (Route* route = find_route(peer)) {
            reporter_.incidents().print_due(settings_.now() + longest_wait_of_a_line); // its losses were real
            schedule(*route).exclude("it has disconnected");
            release_lanes(*route);
            std::vector<const Path*> used;
            add_used_paths(*route, used);
            if (settings_.report_at_end) reporter_.report(used);
            add_counters(used, counters_of_forgotten_);
            active_.erase(peer);
            routes_.erase(peer);
        }
        context_.departing_peers.erase(peer);
    }

    std::vector<DeviceCounters> counters() const override {
        std::vector<DeviceCounters> devices = counters_of_forgotten_;
        add_counters(used_paths(), devices);
        return devices;
    }

    int progress() override {
        const int events = connections_.transports().progress();
        if (!connections_.has_deferred_work() && to_update_.empty()) return events;
        return events + update();
    }

    void housekeeping(Nanos now) override {
        take_addresses();
        if (now < next_idle_poll_) return;
        next_idle_poll_ = now + idle_poll_interval;
        connections_.transports().poll_idle_descriptors();
        if (now >= std::min(next_tick_, next_timer_)) tick(now);
        update();
    }

    Nanos prepare_to_sleep(std::vector<pollfd>& descriptors) override {
        const Nanos now = settings_.now();
        take_addresses();
        const bool btl_timer_running = tick(now);
        if (update() != 0) return 0;
        if (const int fd = awaited_peers_.empty() ? -1 : job_.addresses_wait_fd(); fd >= 0) {
            descriptors.push_back({fd, POLLIN, 0});
        }
        const bool has_dormant_routes = active_.size() < routes_.size(); // whose peers must hear of a new address
        const Nanos wake_at = std::min({next_timer_, btl_timer_running ? next_tick_ : never, next_look_for_idle(),
                                        has_dormant_routes ? next_address_check_ : never});
        return std::min(connections_.transports().prepare_to_sleep(descriptors),
                        wake_at == never ? never : std::max<Nanos>(wake_at - now, 0));
    }

    void woke() override {
        connections_.transports().progress_idle();
        take_addresses();
        next_idle_poll_ = 0;
        update();
    }

private:
    Route* find_route(int peer) const {
        const auto found = routes_.find(peer);
        return found == routes_.end() ? nullptr : found->second.get();
    }

    Route& route_of(const Lane& lane) const { return *routes_.at(lane.peer); }

    Route& add_route(int peer, PeerAddresses addresses) {
        SHUNT_ASSERT(!find_route(peer));
        return schedule(*(routes_[peer] = std::make_unique<Route>(context_, peer, std::move(addresses))));
    }

    // Null while the launcher has yet to say where the peer is. The route opens a lane as soon as it exists.
    Route* route_to(int peer) {
        SHUNT_ASSERT(peer >= 0 && peer < job_.processes().size());
        if (Route* route = find_route(peer)) return route;
        if (peer == job_.processes().self()) return &add_route(peer, connections_.transports().addresses());
        if (awaited_peers_.insert(peer).second) job_.request_addresses(peer);
        take_addresses();
        return find_route(peer);
    }

    void want(Route& route, Nanos now) {
        const bool was_closing = route.idle.is_closing();
        if (route.want(now) || was_closing) schedule(route);
    }

    void take_addresses() {
        if (awaited_peers_.empty()) return;
        for (const auto& [peer, bytes] : job_.take_addresses()) {
            awaited_peers_.erase(peer);
            if (find_route(peer)) continue; // it has called us meanwhile
            const std::optional<PeerAddresses> addresses = PeerAddresses::decode(bytes);
            Route& route = add_route(peer, addresses.value_or(PeerAddresses{}));
            if (addresses) continue;
            route.reachability.rule_out(
                reporter_.name_of(peer) +
                " runs another version of Shunt, or has another byte order. Use the same build on every host");
        }
    }

    static void add_used_paths(const Route& route, std::vector<const Path*>& used) {
        for (const auto& path : route.paths) {
            if (path->ever_up) used.push_back(path.get());
        }
    }

    std::vector<const Path*> used_paths() const {
        std::vector<const Path*> used;
        for (const auto& [peer, route] : routes_) add_used_paths(*route, used);
        return used;
    }

    void add_counters(const std::vector<const Path*>& paths, std::vector<DeviceCounters>& devices) const {
        const std::deque<Module>& modules = connections_.transports().modules();
        while (devices.size() < modules.size()) devices.push_back({modules[devices.size()].name});
        for (const Path* path : paths) {
            DeviceCounters& device = devices[path->local_number];
            device.bytes_sent += path->bytes_sent;
            device.bytes_received += path->bytes_received;
            for (const auto counter : event_counters) device.*counter += path->counters.*counter;
        }
    }

    // An outage keeps timers running, so a long gap in one means that this process was suspended.
    Nanos read_clock() {
        const Nanos now = settings_.now();
        if (now - std::exchange(last_seen_running_, now) > longest_gap) context_.certain_at = now + time_to_redial;
        return now;
    }

    Route& schedule(Route& route) {
        if (!std::exchange(route.needs_update, true)) to_update_.push_back(route);
        return route;
    }

    // Does what upcalls and timers have asked for. A route acts only once its failed connections are closed.
    int update() {
        if (reporter_.incidents().has_news()) spread_claims();
        int events = connections_.do_deferred_work();
        while (Route* route = to_update_.pop_front()) {
            route->needs_update = false;
            const Nanos now = read_clock();
            route->next_advance = route->advance(now);
            if (route->idle.is_dormant())
                active_.erase(route->paths.peer());
            else
                active_.try_emplace(route->paths.peer(), route);
            if (route->outage(now)) outages_possible_ = true;
            if (reporter_.incidents().has_news()) spread_claims();
            if (!context_.new_suspects.empty()) check_lanes_like_the_suspects();
            next_timer_ = std::min({next_timer_, route->next_advance, reporter_.incidents().print_due(now)});
            events += 1 + connections_.do_deferred_work();
        }
        return events;
    }

    // For a route that has abandoned its connections, and whose client is about to take its buffers back.
    void release_lanes(const Route& route) {
        update();
        connections_.release_now(route);
    }

    void spread_claims() {
        for (const std::string& claim : reporter_.incidents().take_news()) {
            for (const auto& [peer, route] : active_) {
                const PathTable& paths = route->paths;
                if (!paths.is_to_self()) paths.post_on_every_lane(paths.frame(Kind::incident), claim);
            }
        }
    }

    // A device that is slow to one peer may be slow to all, and each would otherwise have to wait for its turn.
    void check_lanes_like_the_suspects() {
        for (const std::uint16_t device : std::exchange(context_.new_suspects, {})) {
            for (const auto& [peer, route] : active_) {
                for (const auto& path : route->paths) {
                    if (path->local_number == device && path->is_busy) schedule(*route).judge.want_check(*path, true);
                }
            }
        }
    }

    // Notes which lanes and devices are busy.
    void survey() {
        std::ranges::fill(context_.devices, DeviceLoad{});
        for (const auto& [peer, route] : active_) {
            for (const auto& path : route->paths) {
                if (!path->has_alternative) continue;
                DeviceLoad& device = context_.devices[path->local_number];
                const std::uint64_t moved = path->bytes_moved();
                path->is_busy = moved - std::exchange(path->bytes_at_survey, moved) >= busy_bytes;
                if (path->is_busy) ++device.busy_lanes;
                if (path->health == Health::well || !path->is_up()) continue;
                const int host = job_.host_number(peer);
                if (device.lanes_set_aside++ != 0 && host != device.host_set_aside) device.is_sick = true;
                device.host_set_aside = host;
            }
        }
    }

    // One peer at a time, in turn, so that the cost does not grow with the number of peers.
    void check_next_busy_peer() {
        auto next = active_.upper_bound(last_checked_peer_);
        for (std::size_t tried = 0; tried < active_.size(); ++tried, ++next) {
            if (next == active_.end()) next = active_.begin();
            Route& route = *next->second;
            if (!route.paths.any([](const Path& path) { return path.is_up() && path.is_busy; })) continue;
            last_checked_peer_ = next->first;
            for (const auto& path : route.paths) {
                if (path->is_busy) schedule(route).judge.want_check(*path, false);
            }
            return;
        }
    }

    // Surveys and checks need no timer: a rank that sleeps has no busy lanes.
    void watch_lanes(Nanos now) {
        if (now >= next_survey_) {
            next_survey_ = now + survey_interval;
            survey();
        }
        if (settings_.check_interval == 0 || now < next_check_) return;
        next_check_ =
            now + settings_.check_interval * (job_.identity().oversubscribed ? fewer_checks_when_oversubscribed : 1);
        check_next_busy_peer();
    }

    Nanos next_look_for_idle() const {
        const bool may_close = settings_.idle_timeout != 0 && !context_.departures_expected;
        return may_close && active_.size() > settings_.peers_kept_open ? next_idle_look_ : never;
    }

    void close_idle_lanes(Nanos now) {
        const IdleRoutes idle = find_idle_routes(active_, settings_, now);
        for (Route* route : idle.to_close) schedule(*route).idle.request_close(now);
        next_idle_look_ = idle.next_look;
    }

    bool tick(Nanos now) {
        Transports& transports = connections_.transports();
        next_tick_ = read_clock() + tick_interval;
        transports.progress_idle();
        const bool btl_timer_running = transports.tick(now);
        watch_lanes(now);
        if (now >= next_look_for_idle()) close_idle_lanes(now);
        if (now >= next_address_check_) {
            next_address_check_ = now + address_check_interval;
            if (transports.refresh_addresses()) {
                for (const auto& [peer, route] : routes_) schedule(*route).own_addresses_changed();
            }
        }
        if (now >= next_timer_) {
            next_timer_ = reporter_.incidents().print_due(now);
            for (const auto& [peer, route] : active_) {
                if (route->next_advance <= now)
                    schedule(*route);
                else
                    next_timer_ = std::min(next_timer_, route->next_advance);
            }
        }
        next_timer_ = std::min(next_timer_, connections_.expire_unidentified(now));
        return btl_timer_running;
    }

    bool has_other_lane(Connection& connection) override {
        // Giving up a mere attempt loses nothing.
        if (!connection.lane || !connection.path) return true;
        Route& route = *connection.route;
        if (route.paths.best_lane(connection.path)) return true;
        schedule(route).dialer.want_standby(settings_.now());
        return false;
    }

    void connected(Connection& connection) override { schedule(*connection.route).handshake.connected(connection); }

    void heard(Connection& connection, const Frame& frame, std::string_view payload) override {
        if (!connection.route) return identify(connection, frame, payload);
        connection.route->heard(connection, frame, payload);
        if (frame.kind != Kind::ping) schedule(*connection.route);
    }

    // It has shown our secret, so it is of this job. Its addresses come with it, which spares us the launcher.
    void identify(Connection& connection, const Frame& frame, std::string_view payload) {
        const ProcessTable& processes = job_.processes();
        std::optional<PeerAddresses> addresses = PeerAddresses::decode(payload);
        const std::optional<int> peer = job_.find_contact(frame.sender);
        const bool is_opening = frame.kind == Kind::hello || frame.kind == Kind::address_request;
        if (connection.role != Connection::Role::unidentified || !is_opening || !addresses || !peer) {
            return connections_.mark_failed(connection, "it broke the handshake");
        }
        Route* route = find_route(*peer);
        if (frame.kind == Kind::hello) {
            if (!route) route = &add_route(*peer, *addresses);
            return schedule(*route).greeted(connection, frame, std::move(*addresses));
        }
        // The asker closes the connection on getting the reply. If it fails to, the connection expires.
        connection.role = Connection::Role::answering;
        if (route && route->handshake.send_addresses(frame.question)) return;
        const Frame reply{.kind = Kind::address_reply,
                          .secret = addresses->secret,
                          .sender = processes.name_of(processes.self()),
                          .question = frame.question};
        connections_.post(connection, reply, connections_.transports().encoded_addresses());
    }

    void outbox_emptied(Connection& connection) override {
        if (connection.role == Connection::Role::welcoming)
            schedule(*connection.route).handshake.welcome_sent(connection);
    }

    void closed(Connection& connection) override {
        if (connection.route) {
            schedule(*connection.route).handshake.closed(connection);
        } else if (settings_.verbosity >= 1 && connection.role == Connection::Role::unidentified) {
            settings_.tell_user(connection.transport->name + ": dropped a connection: " + connection.cause);
        }
    }

    Settings settings_;
    Job& job_;
    Reporter reporter_;
    std::map<int, std::unique_ptr<Route>> routes_;
    std::map<int, Route*> active_; // those that are not dormant, which alone cost any time
    ConnectionManager connections_;
    RouteContext context_;
    IntrusiveList<Route, &Route::to_update> to_update_;
    std::set<int> awaited_peers_; // whose addresses the launcher has been asked for
    std::vector<DeviceCounters> counters_of_forgotten_;
    bool outages_possible_ = false;
    int last_checked_peer_ = -1;
    Nanos last_seen_running_ = settings_.now();
    Nanos next_idle_poll_ = 0;
    Nanos next_tick_ = 0;
    Nanos next_timer_ = never;
    Nanos next_address_check_ = 0;
    Nanos next_survey_ = 0;
    Nanos next_check_ = 0;
    Nanos next_idle_look_ = 0;
    Nanos reopenings_paid_until_ = 0;
};

} // namespace

std::unique_ptr<Bml> open(Job& job, const std::vector<Framework::Selected>& btls, const Settings& settings) {
    return std::make_unique<R2>(job, btls, settings);
}

} // namespace shunt::bml::r2
