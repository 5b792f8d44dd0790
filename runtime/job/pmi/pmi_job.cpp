#include "runtime/job/pmi/pmi_job.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "framework/util/diagnostics.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "runtime/job/lifeline.hpp"
#include "runtime/job/pmi/connection.hpp"
#include "runtime/job/pmi/meeting.hpp"
#include "runtime/job/pmi/pmi_services.hpp"
#include "runtime/job/port_name.hpp"
#include "runtime/topology/locality.hpp"

namespace shunt::pmi {
namespace {

// The answer comes from this host, unless an earlier question is waiting for another.
constexpr Nanos time_for_host_name = 3 * second;

constexpr Nanos time_for_last_barrier = 5 * second;

// Once this rank is leaving, or is itself ending the job, a closed socket is no news.
std::atomic<bool> leaving = false;

void end_job_if_a_rank_is_absent(Client& client) {
    const std::optional<int> absent = declare_wait_for_all(client);
    if (!absent) return;
    report(format("rank %d exited without calling MPI_Init, and this rank waits for it. Ending the job", *absent));
    abort_job(1);
}

// Two hosts may have one name, as when both are "localhost".
std::string unique_host_name() {
    return this_host_name() + ' ' + std::to_string(this_network());
}

// Hydra takes a host that its list names twice for two hosts, so ranks check its mapping. That takes barriers. A rank
// that joins alone makes do with Hydra's word, and does its part in the check only if it comes to a fence.
struct Hosts {
    enum class Check : std::uint8_t { needless, owed, done };

    ProcessMapping mapping;
    Check check;
};

Hosts find_hosts(Client& client, Joining joining) {
    const std::optional<ProcessMapping> told = ProcessMapping::parse(client.process_mapping(), client.size());
    if (told && launch::trust_pmi_mapping.boolean()) {
        if (told->hosts() == 1 || client.server() == Server::slurm) return {*told, Hosts::Check::needless};
        if (joining == Joining::alone) return {*told, Hosts::Check::owed};
    }
    end_job_if_a_rank_is_absent(client);
    return {gather_mapping(client, unique_host_name(), told), Hosts::Check::done};
}

Identity identity_from(Client& client, const ProcessMapping& mapping) {
    Identity identity{.job = client.job(), .host = this_host_name(), .rank = client.rank(), .size = client.size()};
    const int host = mapping.locate(identity.rank).host;
    identity.local_rank = mapping.count_on_host(host, identity.rank);
    identity.local_size = mapping.count_on_host(host, identity.size);
    // srun does not know of the parts of a job that mpirun handed to it.
    identity.application =
        client.application_number().value_or(parse_count(environment_variable("SHUNT_APPNUM")).value_or(0));
    identity.universe_size = std::max(identity.size, client.universe_size().value_or(0));
    identity.oversubscribed = outnumber_processors(identity.local_size);
    return identity;
}

// Each rank stores one record, since PMI does not name hosts:
//
//   | host name | 0 | addresses |
//
// After the first barrier, all records are in the key-value space. A job that uses only sessions has no barrier, so
// its ranks put their records in the name service too.
class PmiJob final : public LaunchedJob {
public:
    PmiJob(Client& client, Hosts hosts, Joining joining)
        : LaunchedJob(identity_from(client, hosts.mapping)),
          client_(client),
          hosts_(std::move(hosts)),
          is_in_name_service_(joining == Joining::alone) {
        if (identity_.local_rank == 0) lifeline_.emplace(LifelineMonitor::variable);
    }

    // Hydra fails the job if it has an answer for a rank that has gone, so this outwaits a question to the name
    // service, even through an outage. But a barrier that the caller has given up on may never end.
    ~PmiJob() override {
        // After an error the other ranks may be waiting for this one, so the launcher must not think that all is well.
        if (std::uncaught_exceptions() != 0) return;
        const auto finalized = thread_.ask([](Client& client) {
            leaving = true;
            client.finalize();
        });
        if (open_barriers_ == 0) finalized.wait();
        if (has_answer(finalized, time_for_last_barrier)) return;
        leaving = true;
        client_.send_finalize();
    }

    LauncherServices& services() override { return *services_; }

    void publish(const std::string& bytes) override {
        const auto store_in = [&](Store store) {
            const std::string key = key_for(client_, "rank", identity_.rank), record = identity_.host + '\0' + bytes;
            return thread_.ask([&](Client& client) { return client.put(store, key, record); }).get();
        };
        if (!store_in(Store::values)) throw Error(Status::failed, "the launcher did not take this rank's addresses");
        if (is_in_name_service_ && !store_in(Store::names)) {
            throw Error(Status::failed,
                        "the launcher has no name service, which a session needs unless MPI_Init comes "
                        "first. Use Hydra, srun or Shunt's mpirun");
        }
        address_book().add(processes().self(), bytes);
    }

    void start_lookup(int peer, std::function<void(bool)> done) override {
        if (!processes().is_in_own_job(peer)) return done(false);
        thread_.post([this, peer, done](Client& client) { done(fetch_record(client, peer)); });
    }

    void start_fence(std::span<const int> peers, std::function<void(bool)> done) override {
        std::vector<int> ranks;
        std::ranges::copy_if(peers, back_inserter(ranks), [&](int peer) { return processes().is_in_own_job(peer); });
        if (!peers.empty() && std::ssize(ranks) < identity_.size) {
            std::ranges::sort(ranks);
            return start_partial_barrier(thread_, ranks, partial_fences_[ranks]++, done);
        }
        has_begun_fence_ = true;
        ++open_barriers_;
        thread_.post([this, done](Client& client) {
            if (!has_passed_barrier_ && hosts_.check != Hosts::Check::done) prepare_first_barrier(client);
            const bool succeeded = client.barrier();
            has_passed_barrier_ = has_passed_barrier_ || succeeded;
            --open_barriers_;
            done(succeeded);
        });
    }

    bool fence_brings_addresses() const override { return true; }

    void check_for_absence(std::optional<int> peer, std::function<void()> absent) override {
        if (!peer || has_begun_fence_) return;
        thread_.post([rank = *peer, absent](Client& client) {
            if (is_absent(client, rank)) absent();
        });
    }

    void announce(Standing /*standing*/) override {}
    int distance_to(const char* device) override { return distance_to_device(device); }

    [[noreturn]] void abort(int status, const std::string& /*reason*/) override {
        leaving = true;
        abort_job(exit_status_for(status));
        _exit(exit_status_for(status)); // in a child of fork()
    }

private:
    struct CloseUnlessFailing {
        CloseUnlessFailing() = default;
        CloseUnlessFailing(const CloseUnlessFailing&) = delete;
        CloseUnlessFailing& operator=(const CloseUnlessFailing&) = delete;
        ~CloseUnlessFailing() {
            if (std::uncaught_exceptions() == 0) close_connection();
        }
    };

    template <class Answer>
    static bool has_answer(const std::future<Answer>& answer, Nanos patience) {
        return answer.wait_for(std::chrono::nanoseconds(patience)) == std::future_status::ready;
    }

    static void end_with_launcher(const std::string& cause) {
        if (leaving) return;
        report(cause + ", so this rank ends");
        _exit(1);
    }

    void prepare_first_barrier(Client& client) {
        end_job_if_a_rank_is_absent(client);
        if (hosts_.check != Hosts::Check::owed) return;
        if (gather_mapping(client, unique_host_name(), hosts_.mapping).hosts() == hosts_.mapping.hosts()) return;
        end_because(
            "Hydra's list names a host twice, and this rank has opened a session without knowing that. Name "
            "each host once, or set mpi_pmi_trust_mapping to false");
    }

    bool fetch_record(Client& client, int rank) {
        if (!has_passed_barrier_ && !is_in_name_service_) return false;
        const auto record =
            client.get(has_passed_barrier_ ? Store::values : Store::names, key_for(client, "rank", rank));
        if (!record) return false;
        const std::size_t end_of_name = record->find('\0');
        {
            const std::lock_guard lock(names_mutex_);
            host_names_.emplace(hosts_.mapping.locate(rank).host, record->substr(0, end_of_name));
        }
        address_book().add(rank, record->substr(end_of_name + 1));
        return true;
    }

    HostMap::Place place_of_rank(int rank) override { return hosts_.mapping.locate(rank); }

    std::optional<std::string> known_name_of(int host) {
        const std::lock_guard lock(names_mutex_);
        const auto name = host_names_.find(host);
        return name == host_names_.end() ? std::nullopt : std::optional(name->second);
    }

    std::string host_of_rank(int rank) override {
        const int host = hosts_.mapping.locate(rank).host;
        const Nanos now = monotonic_now();
        const Nanos patience = std::min(thread_.busy_since(), now) + time_for_host_name - now;
        if (!known_name_of(host) && patience > 0)
            has_answer(thread_.ask([this, rank](Client& client) { fetch_record(client, rank); }), patience);
        return known_name_of(host).value_or(format("host number %d", host));
    }

    std::optional<RankLifeline> lifeline_;
    const RankLifeline lifeline_to_watcher_{LifelineMonitor::watcher_variable};
    Client& client_;
    const CloseUnlessFailing closer_;
    const Hosts hosts_;
    const bool is_in_name_service_;
    bool has_begun_fence_ = false;
    std::atomic<int> open_barriers_ = 0;
    bool has_passed_barrier_ = false; // for the client's thread alone
    std::map<std::vector<int>, int> partial_fences_;
    std::mutex names_mutex_;
    std::map<int, std::string> host_names_ = {{hosts_.mapping.locate(identity_.rank).host, identity_.host}};
    ClientThread thread_{client_, end_with_launcher};
    const std::unique_ptr<LauncherServices> services_ = make_services(thread_, identity_.job);
};

} // namespace

std::unique_ptr<LaunchedJob> join_job(Client& client, Joining joining) {
    if (launch::fault_tolerance.boolean()) {
        throw Error(Status::bad_input,
                    "mpi_ft_enable does not work under Hydra or srun --mpi=pmi2, since PMI does not tell of a rank's "
                    "death. Use mpirun --with-ft ulfm, on one host or with prterun");
    }
    Hosts hosts = find_hosts(client, joining);
    return std::make_unique<PmiJob>(client, std::move(hosts), joining);
}

void leave_without_joining() {
    Client& client = open_connection();
    if (declare_absence(client)) {
        report("exited without calling MPI_Init, and other ranks wait for it. Ending the job");
        abort_job(1);
    }
    client.finalize();
    close_connection();
}

} // namespace shunt::pmi
