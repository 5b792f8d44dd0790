// Simulated BTLs that do everything that btl.h allows: they refuse, delay, lose, complete late, deliver after a close,
// take their time to close, and notice a failure at one end only. Their rails can be dead, or sick: slow, lossy, narrow
// or corrupting.
#pragma once

#include <list>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "framework/component/components.hpp"
#include "mca/btl/adapter.hpp"
#include "test/sim/world.hpp"

namespace shunt::sim {

class Btl;
class Network;

enum Sort : std::uint8_t { local, rdma, socket, sort_count }; // like sm, openib and tcp

struct Rail {
    enum class Fault { none, silent, silent_upwards, silent_downwards, link_down } fault = Fault::none;
    int afflicted = 0; // link_down: the rank that sees it, and whose module has no address meanwhile
    // A BTL resends what is lost, so loss shows as a stall. A narrow rail passes only short fragments. Only a BTL that
    // leaves the checksum to the host lets corruption through.
    enum class Sickness { none, slow, lossy, narrow, corrupting } sickness = Sickness::none;

    bool carries(int from, int to) const {
        return fault == Fault::none || (fault == Fault::silent_upwards && from > to) ||
               (fault == Fault::silent_downwards && from < to);
    }
};

class End {
public:
    End(Btl& btl, std::uint32_t module, int peer, std::uint32_t far_module)
        : btl_(btl), module_(module), peer_(peer), far_module_(far_module) {}
    End(const End&) = delete;

    void close();
    shunt_btl_result begin_close();
    shunt_btl_result send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                          void* token);
    shunt_btl_result send_more(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                               void* token);
    shunt_btl_result expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure);
    void withdraw(void* exposure);
    shunt_btl_result read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                          void* token);
    shunt_btl_result report_health(shunt_btl_health& health) const;

    // The kernel's or the adapter's part, which goes on whatever the process does. False if it can do nothing now.
    bool transmit();
    std::uint32_t module() const { return module_; }
    Nanos held_until() const { return held_until_; }
    // The process's part.
    bool has_news() const;
    int deliver();
    bool check(Nanos now);
    bool has_stopped() const { return has_stopped_; }
    // After which it no longer exists.
    void tell_closed();

    void break_at_once(const char* cause) { failure_ = failure_ ? failure_ : cause; }
    void sever();
    // As the kernel does when the process ends.
    void reset();
    void arrive_from_nowhere() { connection_is_news_ = true; }
    void inject(std::vector<std::byte> header, std::vector<std::byte> payload);
    // Whatever it may yet touch must belong to a request that is not complete.
    void check_buffers() const;

    shunt_btl_lane* lane = nullptr;
    bool is_dialling = false;

private:
    struct Fragment {
        std::vector<std::byte> header, payload;
        const void* borrowed = nullptr;
        void* token = nullptr;
        std::byte* place = nullptr;
        bool asked_for_place = false;
    };
    struct Read {
        std::byte* destination;
        std::size_t length, done;
        std::uint64_t exposure, offset;
        void* token;
    };
    // Until the host has heard of it, the BTL may still use the buffer.
    struct Completion {
        void* token;
        const void* buffer;
        std::size_t length;
    };
    struct Exposure {
        std::uint64_t id;
        const std::byte* data;
        std::size_t length;
    };

    const Rail& rail() const;
    bool carries(int from, int to) const;
    bool reaches_other() const;
    bool hears_other() const;
    bool suffers(Rail::Sickness sickness) const;
    bool is_too_long(std::size_t bytes) const;
    std::uint64_t bytes_under_way() const;
    bool may_pass(std::size_t bytes);
    void corrupt_perhaps(std::span<std::byte> bytes);
    bool connect();
    bool move_fragment();
    bool move_read();
    void strike_perhaps();
    void linger();
    void deliver_fragment();
    void vanish();

    Btl& btl_;
    std::uint32_t module_;
    int peer_;
    std::uint32_t far_module_;
    End* other_ = nullptr;
    bool connection_is_news_ = false;
    const char* failure_ = nullptr;
    bool failure_told_ = false;
    Nanos closes_at_ = never; // until then a closing end goes on with its reads and sends
    bool has_stopped_ = false;
    bool was_refused_ = false;
    std::list<Fragment> outgoing_;
    std::list<Fragment> arrived_;
    std::vector<Completion> completions_;
    std::vector<Read> reads_;
    std::vector<Exposure> exposures_;
    bool awaits_ack_ = false;
    bool turned_away_ = false;
    bool was_promised_more_ = false;
    bool was_accepted_ = false;
    std::uint8_t first_kind_heard_ = 0;
    Nanos gives_up_at_ = never;
    Nanos held_until_ = never; // by a sick rail
    std::uint64_t packets_sent_ = 0;
    std::uint64_t packets_resent_ = 0;
    std::uint64_t bytes_passed_ = 0;
    std::uint64_t bytes_arrived_ = 0;
    Nanos acknowledged_at_ = 0; // or when an acknowledgement came to be owed
};

class Btl : public btl::Adapter<Btl, End> {
public:
    explicit Btl(const shunt_btl_host& owner);
    ~Btl();

    std::size_t write_address(std::uint32_t module, void* out) const;
    std::uint32_t rate_reach(std::uint32_t module, const shunt_btl_peer& peer) const;
    End* dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane);
    int poll();
    bool run_timers(Nanos now);
    int arm() const { return has_news() ? 0 : -1; }
    bool has_news() const;

    const shunt_btl_host& host;
    Network& network;
    World& world;
    const Sort sort;
    std::list<End> ends;
    bool in_upcall = false;

private:
    std::vector<shunt_btl_module> traits_;
    std::vector<const shunt_btl_module*> trait_pointers_;
};

class Network {
public:
    // Draws the number of rails of each sort, and their limits.
    Network(World& owner, int ranks);
    Network(const Network&) = delete;
    ~Network() { current = nullptr; }

    static inline Network* current = nullptr;
    std::vector<Framework::Selected> components() const;

    // Moves something along, if anything can move.
    bool transmit();
    // When something that a sick rail holds up can next move.
    Nanos next_release() const;
    bool has_news_for(int rank) const;
    void check_buffers_of(int rank) const;

    void break_something();
    void sicken_a_rail();
    void break_everything();
    void unplug_rdma_at(int rank);
    void heal();
    // Its connections are reset, and its host refuses new ones.
    void end_process(int rank);

    World& world;
    std::vector<Rail> rails[sort_count];
    std::uint32_t eager_limit[sort_count] = {};
    std::uint32_t max_payload[sort_count] = {};
    bool checks_data[sort_count] = {};
    Nanos silence_timeout = 0;          // 0 to draw one for each silence
    bool ticks_deliver = false;         // as btl.h allows, and tcp does
    bool local_refuses_upwards = false; // as between containers
    bool rails_cross = false;           // a switch joins the rails of each sort
    bool closes_slowly = false;         // as ofi does
    bool expects_junk = false;          // a fuzzer is speaking for some rank
    std::set<int> ended_ranks;
    std::set<int> silent_ranks; // no rail carries anything between these and the others
    std::vector<Btl*> btls;
    std::uint64_t exposures = 0;
    std::size_t leaked_ends = 0;
    bool aims_faults = false;
    bool has_started = false;
    bool rdma_addresses_published = true; // a lane whose address never reached the peer cannot be the only one
    Sort opening = local;

private:
    void set_fault(Rail& rail, Rail::Fault fault);

    int ranks_;
};

} // namespace shunt::sim
