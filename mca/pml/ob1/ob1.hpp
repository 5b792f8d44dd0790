#pragma once

#include <exception>
#include <span>
#include <string>
#include <vector>

#include "mca/pml/ob1/outage_watch.hpp"
#include "mca/pml/pml.hpp"
#include "runtime/job/job.hpp"
#include "runtime/progress/engine.hpp"

namespace shunt::pml::ob1 {

// The PML: takes requests from above, fragments from below and rounds of progress from the engine, and hands each to
// the peer concerned. ob1.cpp has those three and the end of the job, timers.cpp has the timers, and interruptions.cpp
// has deaths and revocations.
class Ob1 final : public Pml, public Driver, bml::Client {
public:
    Ob1(const Job& job, bml::Bml& bml, const Settings& settings);

    bool try_send(int peer, Envelope envelope, const void* data, std::uint64_t bytes, SendMode mode) override;
    void start_send(Request& request, SendMode mode) override;
    void start_receive(Request& request) override;
    void start_standing_receive(Request& request) override;
    void cancel(Request& request) override;
    void cancel_send(Request& request) override;
    bool probe(int peer, const Envelope& pattern, Probed& found, Message** claimed) override;
    void start_receive_claimed(Request& request, Message* claimed) override;
    std::string describe_loss(int peer) const override;
    void set_listening(std::uint64_t context, bool listening) override;
    std::vector<Outstanding> outstanding() const override;
    void revoke(std::uint64_t first_context, std::uint64_t count) override;

    int progress() override;
    void flush() override;
    void housekeeping(Nanos now) override;
    Nanos prepare_to_sleep(std::vector<pollfd>& descriptors) override;
    void woke() override;

    void set_membership(Membership membership) { outages_.set_membership(std::move(membership)); }
    bool has_lost_a_peer() const { return outages_.any_lost(); }
    bool is_lost(int peer) const { return outages_.is_lost(peer); }

    // See OutageWatch.
    void on_outage_timeout(OutageWatch::TimeoutHandler handler) { outages_.on_timeout(std::move(handler)); }
    void keep_watching(std::vector<int> peers) { outages_.keep_watching(std::move(peers)); }

    // These call the BML, so they are not for its handlers. The first closes the peer's lanes for good, and fails what
    // waits for it with Status::peer_died.
    void declare_dead(int peer, const std::string& reason);
    struct DeathInContext {
        std::uint64_t context;
        int peer;
    };
    // Interrupts everything in some contexts, and the wildcard receives in others.
    void interrupt(std::span<const DeathInContext> all, std::span<const DeathInContext> wildcards);
    void resume_wildcards(std::uint64_t context) { faults_.resume_wildcards(context); }

    // Has the request's on_complete called as if it had just completed. This is a handler's way out of the BML.
    void call_back_soon(Request& request);

    // From now on, acknowledge at once and ask the peers to.
    void begin_finishing();
    // Whether every peer has everything. Throws Error if one was given up on since begin_finishing().
    // Those that have left in good order want nothing more.
    using HasLeft = std::function<bool(int peer)>;
    bool is_drained(const HasLeft& has_left = [](int) { return false; }) const;
    // For a rank that goes on after all.
    void end_finishing();
    // The peers that have been told of a long message, and have not taken all of it.
    std::vector<int> peers_yet_to_pull() const;
    bool is_pulling_from(int peer) const;
    // For leaving a process of another job: whether it has everything, and no transfer is under way.
    bool is_drained_to(int peer) const;
    // Closes its lanes, fails what still waits for it, and drops all record of it. Its index may then be used again.
    void forget(int peer);
    // For tests: nothing is held on behalf of any request or message.
    bool holds_nothing() const;

private:
    void received(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                  bml::Lane& lane) override;
    void* place(bml::Lane& lane, const void* header, std::size_t header_length, std::size_t length) override;
    void completed(bml::Lane& lane, void* token) override;
    void lane_up(bml::Lane& lane) override;
    void lane_closed(bml::Lane& lane) override;
    void lane_released(void* client_state) override;
    void lanes_changed(int peer) override;

    // Runs the body of an entry point. An exception would leave requests half linked in, so it ends the job instead.
    template <class Body>
    [[gnu::always_inline]] static auto guarded(Body body) -> decltype(body()) {
        SHUNT_ASSERT(engine.held());
        try {
            return body();
        } catch (const std::exception& error) {
            end_process(error);
        }
    }
    [[noreturn, gnu::cold]] static void end_process(const std::exception& error);

    void received_other(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                        bml::Lane& lane);
    inline bool dispatch(LaneState& state, const void* header, std::size_t header_length, const void* payload,
                         std::size_t length);
    void search_then_post(Request& request);
    void post_in_new_run(Request& request);
    inline bool receive_if_arrived(Request& request);
    void receive_message(Request& request, Message& message);
    inline int poll();
    int pump_peers();
    inline bool pump(Peer& peer);
    bool pump_lanes_and_data(Peer& peer);
    int call_back();

    [[gnu::cold]] bool fail_if_doomed(Request& send, const Peer& peer);

    // interruptions.cpp
    void end_interrupted_requests();
    Interruption interruption_of(const Request& receive) const;
    void discard_unexpected(const std::function<bool(const Message&)>& is_useless);
    void announce_faults();

    // timers.cpp
    void run_slow_timers(Nanos now);
    void send_owed_acks();

    PeerContext context_;
    PeerTable peers_{context_};
    OutageWatch outages_;
    int self_;

    Nanos next_slow_timers_ = 0;
    Nanos acks_due_at_ = never;
    Nanos next_watch_ = 0;
    Nanos next_outage_check_ = never;
};

} // namespace shunt::pml::ob1
