// Remote reads, the only operations that give the provider memory of the host's.
//
// libfabric has one sure way to take such memory back while a link is dead: closing the endpoint. So reads have an
// endpoint of their own, which can be replaced. When a connection closes with memory in use, that generation of the
// endpoint is retired: new work goes to the next, and it is closed as soon as the other connections' work is over.
//
//   opened at first use ---> current --a user begins to close--> retired --only such users, or a deadline--> closed
#pragma once

#include <list>
#include <string>
#include <unordered_map>

#include "framework/util/clock.hpp"
#include "framework/util/intrusive_list.hpp"
#include "framework/util/pool.hpp"
#include "mca/btl/ofi/discovery.hpp"

namespace shunt::btl::ofi {

class RemoteReads {
    struct Generation;

public:
    class User;

    // An exposure or a read.
    struct Transfer {
        fi_context2 context; // the provider's during a read, and first, so that it names the transfer
        User* user = nullptr;
        Generation* generation = nullptr; // null for an exposure that has outlived it
        fid_mr* region = nullptr;         // closed by `detach`
        void* token = nullptr;
        bool is_read = false;
        ListLink<Transfer> of_user, of_generation;
    };

    // One connection.
    class User {
    public:
        virtual void on_read_done(void* token) = 0;
        virtual void on_read_failure(const std::string& cause) = 0;
        virtual bool is_closing() const = 0;

        // Whether the provider may touch memory of this connection's.
        bool lends_memory() const { return attached_ != 0; }

    protected:
        ~User() = default;

    private:
        friend RemoteReads;
        IntrusiveList<Transfer, &Transfer::of_user> transfers_;
        unsigned attached_ = 0;
    };

    RemoteReads(Domain& domain, const Settings& settings, const Device& device);
    ~RemoteReads();

    // Null if the range is better sent, or cannot be exposed. The peer reads it at `current_name`.
    Transfer* expose(User& user, const void* data, std::size_t length, shunt_btl_key& key);
    const std::string& current_name() const { return current_->endpoint.name(); }
    void withdraw(Transfer& exposure) { end(exposure); }
    // PENDING, AGAIN or DECLINED.
    shunt_btl_result read(User& user, const std::string& peer_name, void* destination, std::size_t length,
                          const shunt_btl_key& key, std::uint64_t offset, void* token);

    // For a user that is closing. Its memory comes back now, or from a later `progress` or `run_timers`.
    void begin_release(User& user);
    // Takes it back now, at the cost of the other users' transfers that share an endpoint with it.
    void release(User& user);

    bool is_busy() const { return attached_ != 0; }
    // Returns the number of events.
    int progress();
    // True if a timer is running.
    bool run_timers(Nanos now);
    // False if there is work.
    bool prepare_to_sleep();

private:
    struct Generation {
        Generation(Domain& domain, std::uint64_t its_number) : endpoint(domain), number(its_number) {}

        RdmEndpoint endpoint;
        std::uint64_t number;
        Nanos deadline = never; // set when it is retired
        std::string why_cut_off = "to close another lane";
        std::unordered_map<std::string, fi_addr_t> peers;
        IntrusiveList<Transfer, &Transfer::of_generation> transfers;
    };

    bool open_generation();
    Transfer* start(User& user, const void* data, std::size_t length, std::uint64_t access);
    void detach(Transfer& transfer);
    void end(Transfer& transfer);
    int read_completions(Generation& generation);
    void retire(Generation& generation);
    void close_retired(Nanos now);
    void close(Generation& generation);
    void do_without(const Error& error);

    Domain& domain_;
    const Settings& settings_;
    std::string device_;
    Pool<Transfer> transfers_;
    std::list<Generation> generations_;
    Generation* current_ = nullptr;
    std::uint64_t generations_opened_ = 0;
    std::size_t attached_ = 0;
    Nanos next_attempt_to_open_ = 0;
    bool has_warned_ = false;
};

} // namespace shunt::btl::ofi
