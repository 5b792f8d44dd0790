// The multiplexer, as the PML sees it: which lanes reach a peer, and news of their coming and going.
#pragma once

#include <poll.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/util/clock.hpp"
#include "mca/bml/counters.hpp"
#include "mca/btl/btl.h"

namespace shunt::bml {

// A fragment's first byte says what it is. Values below this are the BML's own.
constexpr std::uint8_t first_client_kind = 16;

// Among the flags of a BTL to which the BML adds its checksum.
constexpr std::uint32_t checksum_flag = 1U << 31;

// How a lane compares with the peer's others. A lane that is not well is still open, and anything may pass over it.
enum class Health : std::uint8_t {
    demoted, // probes have shown a fault
    suspect, // it has stalled, or has just been reopened, and has yet to pass the probes
    well,
};

// One BTL endpoint to one peer over one device. Its address stays the same through failures.
struct Lane {
    shunt_btl* btl = nullptr;
    shunt_btl_endpoint* endpoint = nullptr; // null unless the lane is up
    const shunt_btl_module* module = nullptr;
    std::uint32_t max_payload = 0;
    bool cannot_fail = false;     // such a lane is a peer's only one
    bool is_spare = false;        // one of its two modules has a better partner
    bool has_alternative = false; // there is another way to the peer, open or not
    Health health = Health::well;
    bool is_narrow = false;  // it is demoted for losing all long fragments
    bool is_stalled = false; // it fell mute beside a demoted lane, and has yet to show that it is no worse
    bool is_stand_in =
        false; // it is one of those two, and a better lane is about to reopen: ranges should wait for that
    int peer = 0;
    void* client_state = nullptr;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;

    // Health, with a stalled and then a narrow lane last: any other demoted lane gets the data through in the end.
    unsigned fitness() const { return is_narrow ? 0 : is_stalled ? 1 : 2 + static_cast<unsigned>(health); }

    // Long messages are shared among the lanes that are up and of the highest tier. A spare would only compete with
    // the lanes that its modules have already.
    std::uint64_t tier() const {
        return std::uint64_t{fitness()} << 33 | std::uint64_t{module->exclusivity} << 1 | (is_spare ? 0 : 1);
    }

    // What the kernel or the adapter knows of the connection, if the BTL tells. This and the next may enter the kernel.
    std::optional<shunt_btl_health> link_report() const {
        shunt_btl_health report{.size = sizeof report};
        if (!SHUNT_BTL_HAS(btl, health) || btl->health(endpoint, &report) != SHUNT_BTL_DONE) return {};
        return report;
    }

    // Rises by about what the link delivers either way, even in the middle of a fragment if the BTL can tell.
    std::int64_t bytes_carried() const {
        const std::optional<shunt_btl_health> report = link_report();
        if (!report || report->packet_size == 0) return static_cast<std::int64_t>(bytes_received);
        const std::uint64_t packets_in_order = report->packets_received - report->packets_out_of_order;
        return static_cast<std::int64_t>(report->bytes_acknowledged + packets_in_order * report->packet_size);
    }

    // A payload is then checked only after it has been placed or read, and must not change while it is sent.
    bool has_checksum() const { return (btl->flags & checksum_flag) != 0; }

    shunt_btl_result send(const void* header, std::size_t header_length, const void* payload = nullptr,
                          std::size_t length = 0, void* token = nullptr) {
        return send_by(btl->send, header, header_length, payload, length, token);
    }

    using Send = decltype(shunt_btl::send);

    shunt_btl_result send_by(Send operation, const void* header, std::size_t header_length, const void* payload,
                             std::size_t length, void* token = nullptr) {
        const shunt_btl_result result = operation(endpoint, header, header_length, payload, length, token);
        if (result != SHUNT_BTL_AGAIN) bytes_sent += header_length + length;
        return result;
    }

    // The operation for one fragment of a burst. Unless it is the last, the next must be offered at once.
    Send in_burst(bool is_last) const { return !is_last && SHUNT_BTL_HAS(btl, send_more) ? btl->send_more : btl->send; }

    // The same for a payload that stays unchanged until the peer has all that it wants of it, or has been given up on.
    // Only a checksum can tell such a peer that what it reads late has changed.
    Send in_stable_burst(bool is_last) const {
        return has_checksum() && SHUNT_BTL_HAS(btl, send_stable) ? btl->send_stable : in_burst(is_last);
    }
};

// A BTL may be mid-call in any of these, so none may use a lane or call the BML: note the work, and do it afterwards.
// Nor may any throw.
class Client {
public:
    // The lane comes last, so that the BTL's upcall can pass the rest on in the registers that they came in.
    virtual void received(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                          Lane& lane) = 0;
    virtual void* place(Lane& lane, const void* header, std::size_t header_length, std::size_t length) = 0;
    virtual void completed(Lane& lane, void* token) = 0;
    virtual void lane_up(Lane& lane) = 0;
    // Nothing more can be sent on the lane, or will come from it. It may come up again before the next call.
    virtual void lane_closed(Lane& lane) = 0;
    // The BTL has let go of every buffer, token and exposure of the closed lane that had this Lane::client_state.
    virtual void lane_released(void* client_state) = 0;
    // The health of a lane to this peer has changed, and with it tier() and perhaps Bml::best_lane().
    virtual void lanes_changed(int peer) = 0;

protected:
    ~Client() = default;
};

class Bml {
public:
    virtual ~Bml() = default;

    virtual void attach(Client& client) = 0;

    // Looking: the lane that should carry a peer's ordered stream, or null if none is up. It opens nothing.
    virtual Lane* best_lane(int peer) const = 0;
    // Getting: has one lane to the peer opened, or all of the best ones, and kept open. Client::lane_up() follows.
    // Lanes that then stand idle for long may be closed, so a client that has work and no lane must ask again.
    virtual void want_lane(int peer) = 0;
    virtual void want_all_lanes(int peer) = 0;

    // The lanes that are up seem to have stalled: has one more opened at once, to compare them with. It is closed again
    // when it has stood idle for some seconds.
    virtual void want_standby(int peer) = 0;

    // The peer has answered on another lane while this one stayed mute. The lane becomes suspect at both ends, and is
    // probed until it is either well again or demoted.
    virtual void report_stall(Lane& lane, Nanos mute_for) = 0;
    // The lane delivers, but far more slowly than the client expects. It is compared with another, and becomes suspect
    // if it loses. This may be repeated.
    virtual void report_slow(Lane& lane) = 0;
    // Has a lane that is not well closed, so that its ranges can be asked of another. Client::lane_closed() follows
    // within a round trip of a better lane, unless there is none. This counts as no loss, and may be repeated.
    virtual void reset(Lane& lane) = 0;

    // Fails a lane whose fragment made no sense. This alone may be called from Client::received().
    virtual void reject_fragment(Lane& lane) = 0;

    // While the client waits for a peer it calls this once per keepalive_interval(), so that silence is put to the
    // test. That also keeps the peer's lanes open, or opens them again.
    virtual void watch(int peer) = 0;
    virtual Nanos keepalive_interval() const = 0; // 0 if off

    struct Outage {
        enum class Sort {
            no_lane,
            churn,    // lanes open, but none lasts: as when only short packets get through
            hopeless, // the peer has died or runs another version, or no transport could ever reach it
        };
        int peer;
        Sort sort;
        Nanos since;
        Nanos certain_at; // this process has only just been running again, and until then its news may be stale
    };
    virtual std::vector<Outage> outages() = 0;
    // No pair of modules could ever reach the peer, as opposed to a death or an outage. False until that is known.
    virtual bool has_no_transport(int peer) const = 0;
    // Data has moved in spite of the churn, so that is no outage yet.
    virtual void forgive_churn(int peer) = 0;
    // Stops trying, for good, and has the peer's lanes released. Returns a sentence that names the peer, its host, and
    // each rail with its cause.
    virtual std::string give_up(int peer) = 0;

    // The handler is told, once and outside any BTL's call, of a peer whose process has ended. It decides whether the
    // job ends. If it returns, or there is none, the peer's outage is hopeless. It must not call the BML.
    using DeathHandler = std::function<void(int peer, const std::string& reason)>;
    virtual void on_peer_death(DeathHandler handler) = 0;
    // From now on a peer is also taken for dead when it has had no lane for this long, and its host has not answered.
    virtual void take_silence_for_death(Nanos limit) = 0;
    // Whether that is how the peer was found dead, so that the others on its host are likely to be as well.
    virtual bool was_silent(int peer) const = 0;
    // For a peer whose death is known by other means. Its lanes are released before this returns, it is refused from
    // now on, and its outage is hopeless. Neither the handler nor the user is told.
    virtual void exclude(int peer, const std::string& reason) = 0;

    // Peers may now leave at any moment, so a lost lane is no news, and a peer is taken for dead much sooner. Call it
    // before the job's last barrier, during which the ranks agree on who will say that a rail has stayed out of use.
    virtual void expect_departures() = 0;

    // For meeting other jobs: what a peer needs in order to reach this process, and SHUNT_BTL_THIS_HOST_ONLY's sequel.
    virtual std::string own_addresses() const = 0;
    virtual void open_to_other_hosts() = 0;
    // For leaving them. The first is expect_departures() for one peer. The second closes and releases the peer's
    // lanes, and keeps only its counters, so that the index may come to mean another process.
    virtual void expect_departure(int peer) = 0;
    virtual void forget(int peer) = 0;

    virtual std::vector<DeviceCounters> counters() const = 0;

    // As in Driver.
    virtual int progress() = 0;
    virtual void housekeeping(Nanos now) = 0;
    virtual Nanos prepare_to_sleep(std::vector<pollfd>& descriptors) = 0;
    virtual void woke() = 0;
};

} // namespace shunt::bml
