// A host of the BTLs that has no failover, so that what it sees on a rail is that rail. It sends numbered requests, and
// checks and answers those of other hosts.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/util/clock.hpp"
#include "mca/btl/btl.h"
#include "runtime/job/job.hpp"
#include "tools/shunt_rails/inventory.hpp"

namespace shunt::rails {

// One device of one host, as that host publishes it.
struct Device {
    char btl[32];
    char name[64];
    std::uint32_t index; // within its BTL
    std::uint32_t max_payload;
    std::uint32_t speed; // in Mbit/s: the module's preference
    std::uint32_t address_length;
    char address[SHUNT_BTL_MAX_ADDRESS];
};

class Prober;

struct Connection {
    Connection(Prober& owner, shunt_btl& used) : prober(owner), btl(used) {}
    Connection(const Connection&) = delete;
    ~Connection() {
        if (endpoint) btl.close(endpoint);
    }

    std::optional<shunt_btl_health> health() const;

    Prober& prober;
    shunt_btl& btl;
    shunt_btl_endpoint* endpoint = nullptr;
    int peer = -1;          // the end that accepts learns this and `test` from the first request
    std::uint32_t test = 0; // numbers the tests of the rank that connects, each of which may take several connections
    bool is_connected = false;
    std::string problem; // why it is of no more use
    std::uint64_t requests = 0;
    std::uint64_t answers = 0;
    std::uint64_t damaged = 0; // fragments of this test, as far as the end that connects knows
    int sends_pending = 0;
};

class Prober {
public:
    static constexpr std::size_t longest_payload = 128 << 10;

    Prober();
    ~Prober();

    // Opens the selected BTLs. Throws Error, after which the inventory is still good.
    void open(Job& job);

    const Inventory& inventory() const { return inventory_; }
    // Those that can reach another of the job's hosts, or if it has only one, another rank.
    const std::vector<Device>& devices() const { return devices_; }
    std::uint32_t reach(const Device& ours, int rank, const Device& theirs);

    std::uint32_t begin_test() { return ++tests_; }
    std::unique_ptr<Connection> connect(const Device& ours, int rank, const Device& theirs, std::uint32_t test);
    // False if there is no room just now.
    bool send_request(Connection& connection, std::size_t length);

    // Answers other hosts' requests until `done()`. False if that took longer than the limit.
    bool serve_until(const std::function<bool()>& done, Nanos limit);

private:
    struct Transport;
    struct Header;

    void note_those_left_out(const std::vector<std::string>& selected);
    // The reason, if the test should not go on without it.
    std::string open_one(const shunt_btl_component& component, bool named);
    void add_device(const Transport& transport, std::uint32_t index);
    bool is_on_one_host() const { return job_->identity().local_size == job_->identity().size; }
    shunt_btl_peer peer_at(int rank, const Device& theirs) const;
    Transport& transport_of(const Device& device);
    void progress();
    void sleep_briefly();
    bool send(Connection& connection, Header header, std::size_t length);
    void receive(Connection& connection, std::string_view header_bytes, std::string_view payload);
    void note_damage(Connection& connection);

    Job* job_ = nullptr;
    std::uint64_t job_hash_ = 0;
    Inventory inventory_;
    std::vector<std::unique_ptr<Transport>> transports_;
    std::list<Connection> accepted_;
    std::map<std::pair<int, std::uint32_t>, std::uint64_t> damaged_; // by the rank that connected, and its test
    std::vector<Device> devices_;
    std::string pattern_; // every payload is a prefix of this
    std::uint32_t tests_ = 0;
    Nanos next_tick_ = 0;
    Nanos last_event_ = 0;
};

} // namespace shunt::rails
