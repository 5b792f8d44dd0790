// A real process's job, and the services of its launcher. Each kind of launcher is a subclass.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/job/address_book.hpp"
#include "runtime/job/host_map.hpp"
#include "runtime/job/job.hpp"
#include "runtime/job/launcher_services.hpp"

namespace shunt {

// What it would mean if a process that has joined were to exit now.
enum class Standing : std::uint8_t {
    in_job,           // a failure
    between_sessions, // an orderly end, unless the others call MPI_Init
    finalized,        // an orderly end
    dispensable,      // a failure that the others survive
};

enum class Joining : std::uint8_t {
    together, // a fence of the whole job comes next, so joining may wait for the other ranks too
    alone,    // for a session. There may never be such a fence
};

// No call waits for another host, or for another rank, unless it says so.
class LaunchedJob : public Job {
public:
    // Joins the job of the launcher that started this process. With no launcher, it is a job of one. Throws Error.
    static std::unique_ptr<LaunchedJob> join(Joining joining = Joining::together);
    // For a process that exits without having joined, as one may if the others use only sessions.
    static void leave_without_joining() noexcept;
    // For a process in which join() has failed, and which has told the user why.
    [[noreturn]] static void exit_without_job(int status);

    // Tells the user why, and ends the whole job with status 1.
    void end_because(const std::string& cause);

    bool is_on_one_host() const { return identity_.local_size == identity_.size; }

    virtual LauncherServices& services() = 0;

    // The launcher knows nothing of other jobs, so their processes say themselves where they are. `host` is the peer's
    // Identity::host. For a peer of this job, that only tells which of the launcher's hosts has the name. Throws Error.
    void add_contact(int peer, const std::string& host);
    // The two calls that undo it. After the first, the launcher no longer takes the two jobs for connected.
    void announce_parting(int peer) noexcept;
    void remove_contact(int peer);
    bool is_in_contact(int peer) const final { return processes().is_in_own_job(peer) || contacts_.contains(peer); }
    // Those of this job included.
    int processes_in_contact() const { return identity_.size + static_cast<int>(contacts_.size()); }

    int host_number(int peer) final;
    int end_of_host_block(int peer) final;
    std::string host_name(int peer) final;

    void request_addresses(int peer) final;
    std::vector<PublishedAddresses> take_addresses() final { return address_book_.take_requested(); }
    int addresses_wait_fd() const final { return address_book_.wait_fd(); }

    AddressBook& address_book() { return address_book_; }
    // `search` is told of each request, and must see to it that the addresses get into the book.
    void on_address_request(std::function<void(int peer)> search) { search_ = std::move(search); }

    // Asks the launcher what a peer published, and puts that in the book. Calls `done` from any thread, or never if the
    // launcher is cut off. After a failure it is worth asking again, since the peer may not have started yet.
    virtual void start_lookup(int peer, std::function<void(bool found)> done) = 0;
    // Waits for the launcher, so it is only for programs that have no engine. Throws Error.
    std::string lookup(int peer);

    // Calls `done`, from any thread, once all of these peers have called this, or with false if the launcher gives up.
    // No peers stand for the whole job. Those of other jobs are left out.
    virtual void start_fence(std::span<const int> peers, std::function<void(bool succeeded)> done) = 0;
    // Whether, after a fence of the whole job, a lookup should be answered on this host.
    virtual bool fence_brings_addresses() const = 0;

    // This process cannot go on without that peer, or without every rank. Has the job ended if one of them has exited
    // without joining: either the launcher does that, or `is_absent` is called, from any thread. It may be repeated.
    virtual void check_for_absence(std::optional<int> peer, std::function<void()> is_absent) = 0;

    // Only Shunt's own mpirun takes note. Throws Error.
    virtual void announce(Standing standing) = 0;

protected:
    using Job::Job;

    // For the ranks of a job on several hosts.
    virtual HostMap::Place place_of_rank(int /*rank*/) { return {0, identity_.size}; }
    virtual std::string host_of_rank(int /*rank*/) { return identity_.host; }

private:
    static void allow_descriptors_for(int ranks);

    struct Contact {
        std::string host;
        ProcessTable::Pin pin;
        bool is_parting = false;
    };

    std::map<int, Contact> contacts_;                                              // by peer
    std::map<std::uint64_t, int> contacts_of_job_;                                 // how many are not parting
    std::map<std::string, int> rank_on_host_ = {{identity_.host, identity_.rank}}; // one of this job
    std::map<std::string, int> other_host_numbers_; // of the hosts that this job is not known to be on
    AddressBook address_book_;
    std::function<void(int)> search_;
};

} // namespace shunt
