// The host of btl.h, for one open BTL. It checks every upcall, and every result, against the contract as it happens.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mca/bml/hooks/checksum.hpp"
#include "tools/shunt_btl_check/stream.hpp"

namespace shunt::btl_check {

class Host;

struct Lane {
    // Memory that the BTL may use until it completes the token, which is the address of this.
    struct PendingBuffer {
        std::unique_ptr<Memory> memory;
        bool is_read = false;
        std::uint64_t position = 0; // what a read must bring
    };

    Host* host = nullptr;
    shunt_btl_endpoint* endpoint = nullptr;
    bool connected = false;
    bool failed = false;
    bool is_closing = false; // since `begin_close`
    bool closed = false;
    bool may_fail = false;
    shunt_btl_cause cause = SHUNT_BTL_BROKEN;

    shunt_btl_health last_health{};

    Stream outgoing;
    std::uint64_t sent = 0;
    bool uses_tokens = false;
    std::unique_ptr<PendingBuffer> refused_buffer; // kept for the next try, after AGAIN
    std::map<const void*, std::unique_ptr<PendingBuffer>> pending;
    std::size_t bytes_pending = 0;

    Stream incoming;
    std::uint64_t received = 0;
    bool offers_places = false;
    bool asked_for_place = false;
    std::unique_ptr<Memory> place;
};

struct HostIdentity {
    std::string job;
    int rank;
    bool same_host; // whether the two ranks are told that they share a host
    int verbosity;
    bool adds_checksums;
};

class Host {
public:
    Host(const shunt_btl_component& component, HostIdentity identity);
    // Closes what is open and destroys the BTL.
    ~Host();
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    const shunt_btl& btl() const { return btl_copy_; }
    std::uint64_t upcalls() const { return upcalls_; }

    std::string address(std::uint32_t module);
    std::uint32_t reach(std::uint32_t module, const shunt_btl_peer& peer);
    Lane& connect(std::uint32_t module, const shunt_btl_peer& peer);
    // The oldest accepted lane that has not been taken, or null.
    Lane* take_accepted();
    // With `begin_close` if the BTL has it, so the lane may not be closed until later.
    void close(Lane& lane);
    void close_at_once(Lane& lane);
    void close_all();
    // From now on no failure is a surprise, on any lane.
    void expect_failures();

    // Offers the next fragment of the lane's outgoing stream. False after AGAIN. Unless it is the last, the next must
    // be offered at once.
    bool send_next(Lane& lane, bool is_last = true);
    shunt_btl_result expose(Lane& lane, const Memory& memory, shunt_btl_key& key, void*& exposure);
    void withdraw(Lane& lane, void* exposure);
    // The exposed range holds the noise from `position` on.
    shunt_btl_result read(Lane& lane, const shunt_btl_key& key, std::uint64_t position, std::size_t offset,
                          std::size_t length);

    // Nothing if the BTL declines.
    std::optional<shunt_btl_health> health(Lane& lane);

    int progress();
    // Returns whether a timer is running.
    bool tick();
    int prepare_to_sleep();

    // Keeps memory that the BTL must leave alone, since its endpoint is closed.
    void seal(std::unique_ptr<Memory> memory);

    // The rule that a failure breaks if it is not expected.
    Rule rule_against_failure = Rule::failure;

private:
    struct Table {
        shunt_btl_host functions;
        Host* host;
    };

    using Send = decltype(&shunt_btl::send);

    static Host& from(const shunt_btl_host* table) { return *reinterpret_cast<const Table*>(table)->host; }
    static Lane& begin_upcall(shunt_btl_lane* handle, const char* name);
    void fill_table();
    void check_description() const;
    Lane& add_lane();
    void take_buffers_back(Lane& lane);
    bool send_with_token(Lane& lane, const void* header, const Fragment& fragment);
    std::optional<bool> send_reserved(Lane& lane, const void* header, const Fragment& fragment);
    shunt_btl_result call_send(Lane& lane, const void* header, const Fragment& fragment, const void* payload,
                               void* token, Send operation = &shunt_btl::send);

    static shunt_btl_lane* accepted(const shunt_btl_host* table, shunt_btl_endpoint* endpoint);
    static void connected(shunt_btl_lane* handle);
    static void received(shunt_btl_lane* handle, const void* header, std::size_t header_length, const void* payload,
                         std::size_t length);
    static void received_through_copy(shunt_btl_lane* handle, const void* header, std::size_t header_length,
                                      const void* payload, std::size_t length);
    static int has_other_lane(shunt_btl_lane* handle);
    static void* place(shunt_btl_lane* handle, const void* header, std::size_t header_length, std::size_t length);
    static void completed(shunt_btl_lane* handle, void* token);
    static void failed(shunt_btl_lane* handle, shunt_btl_cause cause, const char* detail);
    static void closed(shunt_btl_lane* handle);

    HostIdentity identity_;
    Table table_{};
    bml::hooks::ChecksumHook checksum_;
    shunt_btl* btl_ = nullptr;
    shunt_btl btl_copy_{}; // as it was when opened, with nulls for members beyond the plugin's size
    std::vector<shunt_btl_module> modules_;
    std::deque<Lane> lanes_; // closed ones too, to catch upcalls for them
    std::deque<Lane*> accepted_;
    std::vector<std::unique_ptr<Memory>> sealed_;
    std::vector<std::uint8_t> scratch_;
    std::uint64_t upcalls_ = 0;
    bool failures_expected_ = false;
};

} // namespace shunt::btl_check
