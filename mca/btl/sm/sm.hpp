// The sm BTL: shared memory between the processes of one host. Start with segment.hpp.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/util/clock.hpp"
#include "mca/btl/adapter.hpp"
#include "mca/btl/sm/endpoint.hpp"

namespace shunt::btl::sm {

// A round of progress looks at the few hot endpoints, at those with a remote read under way, and at one doorbell for
// every 64 others. So its cost does not grow with the number of quiet peers.
class Sm : public Adapter<Sm, Endpoint> {
public:
    static constexpr std::uint32_t fragments_that_heat = 16; // within one epoch

    explicit Sm(const shunt_btl_host& owner);

    // The host's calls.
    std::size_t write_address(std::uint32_t module, void* out) const;
    std::uint32_t rate_reach(std::uint32_t module, const shunt_btl_peer& peer) const;
    Endpoint* dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane);
    int poll();
    bool run_timers(Nanos now);
    int arm();

    // For endpoints.
    void offer_heat(Endpoint& endpoint);
    void list_as_blocked(Endpoint& endpoint) { list(endpoint, endpoint.listed.blocked, blocked_); }
    void list_as_copying(Endpoint& endpoint) { list(endpoint, endpoint.listed.copying, copying_); }
    void list_as_having_notes(Endpoint& endpoint);
    // It may destroy the endpoint.
    void note_closing(Endpoint& endpoint);
    void poll_socket_next() { polls_until_socket_ = socket_poll_interval_ = 1; }
    // Returns 0 or an errno value.
    int send_control(const Address& to, ControlMessage message, int file = -1) const;
    // When the hot endpoints were last reviewed, which is every few milliseconds.
    Nanos epoch() const { return epoch_; }
    // The segment of an offer or an answer, or an empty one with errno set.
    static Segment attach(const ControlMessage& message, const Descriptor& file);
    static std::string explain_mapping_error(int error);

    const shunt_btl_host& host;
    const bool single_copy;
    const bool oversubscribed;
    const bool shares_copies;  // a waiting sender copies a part of a long message
    std::size_t exposures = 0; // of all endpoints
    std::size_t answers_awaited = 0;

private:
    static void list(Endpoint& endpoint, bool& is_listed, std::vector<Endpoint*>& endpoints) {
        if (!std::exchange(is_listed, true)) endpoints.push_back(&endpoint);
    }

    // Null, with errno set, if there is no memory for it.
    Endpoint* add_endpoint(const ConnectionName& name, const Address& peer);
    bool add_segment();
    void remove_if_finished(Endpoint& endpoint);

    int answer_doorbell(OwnSegment& segment);
    int copy();
    int poll_socket_if_due();
    int poll_socket();
    int read_notes();
    void hear(const ControlMessage& message, const Descriptor& file);
    Endpoint* accept(const ControlMessage& offer, const Descriptor& file);
    int send_notes();
    bool has_notes() const { return !with_notes_.empty() || !unsent_refusals_.empty(); }

    void watch(Endpoint& endpoint);
    void unwatch(Endpoint& endpoint);
    void handle_death(Endpoint& endpoint);
    void review_hot_endpoints();
    void check_peers();

    std::vector<Endpoint*> hot_;
    std::vector<std::unique_ptr<OwnSegment>> segments_;
    std::vector<Endpoint*> copying_;
    unsigned polls_until_socket_ = 1;
    unsigned socket_poll_interval_ = 1;
    unsigned prompt_socket_polls_ = 0;
    Nanos next_socket_poll_ = 0; // if oversubscribed

    ControlSocket control_;
    Descriptor spare_descriptor_;
    std::optional<DeathWatch> death_watch_;
    Address address_;
    std::uint32_t ring_size_;
    shunt_btl_module module_;
    const shunt_btl_module* module_pointer_ = &module_;

    std::map<ConnectionName, Endpoint> endpoints_;
    std::size_t open_endpoints_ = 0; // those that the host has not closed
    std::vector<Endpoint*> blocked_; // may have got AGAIN
    std::vector<Endpoint*> with_notes_;
    std::vector<Endpoint*> watched_;
    std::vector<std::pair<Address, ControlMessage>> unsent_refusals_;
    std::uint64_t dials_ = 0;
    std::uint32_t sleeps_ = 0;
    Nanos epoch_ = 0;
    Nanos next_check_ = 0;
    ConnectionName last_checked_{};
};

} // namespace shunt::btl::sm
