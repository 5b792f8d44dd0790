#include "runtime/job/pmix_job.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "framework/parameter/parameter.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/process.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/death_notices.hpp"
#include "runtime/job/host_map.hpp"
#include "runtime/job/last_output.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "runtime/job/lifeline.hpp"
#include "runtime/job/pmix.hpp"
#include "runtime/job/pmix_services.hpp"
#include "runtime/job/spawn_guard.hpp"
#include "runtime/topology/locality.hpp"

namespace shunt {
namespace {

const Parameter collect_limit{
    {"mpi_address_collect_limit", SHUNT_PARAMETER_INTEGER, "1024",
     "Up to this many ranks, MPI_Init has the launcher bring all addresses to each host. In a "
     "larger job a rank asks for a peer's at its first contact"}};

// PMIx would drop an empty value, so this comes before the addresses.
constexpr char padding = '.';

std::string addresses_key(int run) {
    return format("shunt.addresses.%d", run);
}

bool is_under_own_launcher() {
    return pmix_launcher() == PmixLauncher::shunt;
}

// If a rank exits without having joined, these fail the job when another on its host has joined, and otherwise leave
// the others waiting in MPI_Init for ever. So such a rank joins just long enough to put a key in their name service.
bool is_under_open_mpi_launcher() {
    return std::getenv("PMIX_NAMESPACE") != nullptr &&
           (pmix_launcher() == PmixLauncher::prterun || pmix_launcher() == PmixLauncher::orterun);
}

std::string absence_key(const pmix_proc_t& process) {
    return format("shunt.absent.%s.%u", process.nspace, process.rank);
}

struct ReleaseValue {
    void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, ReleaseValue>;

// Once this rank is leaving, or is itself ending the job, the launcher's bad news is no news.
std::atomic<bool> leaving = false;
pmix_nspace_t own_namespace; // for PMIx's event handlers, which take no context

const pmix_proc_t* affected_process(const pmix_info_t* info, std::size_t count) {
    const pmix_value_t* value = find_value({info, count}, PMIX_EVENT_AFFECTED_PROC, PMIX_PROC);
    return value && value->data.proc != nullptr && value->data.proc->rank < PMIX_RANK_VALID ? value->data.proc
                                                                                            : nullptr;
}

// If that job is connected to this one, the lanes bring the news too.
bool is_about_another_job(const pmix_info_t* info, std::size_t count) {
    const pmix_value_t* value = find_value({info, count}, PMIX_EVENT_AFFECTED_PROC, PMIX_PROC);
    return value && value->data.proc != nullptr && std::strcmp(value->data.proc->nspace, own_namespace) != 0;
}

std::string describe_event(pmix_status_t event, const pmix_info_t* info, std::size_t count) {
    if (event == PMIX_ERR_LOST_CONNECTION || event == PMIX_ERR_UNREACH) return "the launcher is gone";
    if (const pmix_proc_t* dead = affected_process(info, count))
        return format("the launcher reports that rank %u died", dead->rank);
    return format("the launcher reports that a process of the job died (%s)", PMIx_Error_string(event));
}

void on_fatal_event(std::size_t /*handler*/, pmix_status_t event, const pmix_proc_t* /*source*/, pmix_info_t* info,
                    std::size_t count, pmix_info_t* /*results*/, std::size_t /*result_count*/,
                    pmix_event_notification_cbfunc_fn_t done, void* context) {
    const bool launcher_is_gone = event == PMIX_ERR_LOST_CONNECTION || event == PMIX_ERR_UNREACH;
    if (!leaving && (launcher_is_gone || !is_about_another_job(info, count))) {
        report(describe_event(event, info, count) + ", so this rank ends");
        _exit(1);
    }
    if (done != nullptr) done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, context);
}

void on_survivable_death(std::size_t /*handler*/, pmix_status_t /*event*/, const pmix_proc_t* /*source*/,
                         pmix_info_t* info, std::size_t count, pmix_info_t* /*results*/, std::size_t /*result_count*/,
                         pmix_event_notification_cbfunc_fn_t done, void* context) {
    if (const pmix_proc_t* dead = affected_process(info, count))
        DeathNotices::instance().post({job_id(dead->nspace), static_cast<std::int32_t>(dead->rank)});
    if (done != nullptr) done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, context);
}

void end_when_the_job_does() {
    std::vector<pmix_status_t> events = {PMIX_ERR_LOST_CONNECTION, PMIX_ERR_UNREACH};
    std::vector<pmix_status_t> deaths = {PMIX_ERR_PROC_ABORTED, PMIX_ERR_PROC_TERM_WO_SYNC, PMIX_ERR_JOB_ABORTED,
                                         PMIX_ERR_JOB_ABORTED_BY_SIG, PMIX_ERR_JOB_TERM_WO_SYNC};
#ifdef PMIX_ERR_PROC_ABORTED_BY_SIG
    deaths.push_back(PMIX_ERR_PROC_ABORTED_BY_SIG);
#endif
    if (launch::fault_tolerance.boolean()) {
        PMIx_Register_event_handler(deaths.data(), deaths.size(), nullptr, 0, on_survivable_death, nullptr, nullptr);
    } else if (!is_under_own_launcher()) {
        // Our mpirun ends the ranks itself. One that ended by itself could be taken for the first to fail.
        events.insert(events.end(), deaths.begin(), deaths.end());
    }
    // A launcher without events refuses, and ends the ranks by signal instead.
    PMIx_Register_event_handler(events.data(), events.size(), nullptr, 0, on_fatal_event, nullptr, nullptr);
}

class Connection {
public:
    Connection() {
        const SignalsBlocked blocked;
        require_pmix(PMIx_Init(&self_, nullptr, 0),
                     "cannot reach the PMIx server of the launcher that started this process. If there is none, "
                     "unset PMIX_NAMESPACE and PMIX_RANK to run as a job of one");
        leaving = false;
        PMIX_LOAD_NSPACE(own_namespace, self_.nspace);
    }
    ~Connection() {
        if (getpid() != owner_) return; // a forked child shares the socket, but has no PMIx thread
        leaving = true;
        // After an error the other ranks may be waiting for this one, so the launcher must not think that all is well.
        if (std::uncaught_exceptions() == 0) PMIx_Finalize(nullptr, 0);
    }
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    const pmix_proc_t& self() const { return self_; }

    pmix_proc_t process(pmix_rank_t rank) const {
        pmix_proc_t process = self_;
        process.rank = rank;
        return process;
    }

    // What the launcher said at start-up, or null. That is in this process, so this never waits. With PMIX_IMMEDIATE
    // for `reach`, it also asks this host's server for what that has already.
    Value fact(const pmix_proc_t& subject, const char* key, const char* reach = PMIX_OPTIONAL) const {
        PmixInfo options;
        options.add_flag(reach, true);
        pmix_value_t* value = nullptr;
        return Value(PMIx_Get(&subject, key, options.data(), options.size(), &value) == PMIX_SUCCESS ? value : nullptr);
    }

    Value fact_about_host(const pmix_proc_t& job, const std::string& host, const char* key) const {
        PmixInfo options;
        options.add_flag(PMIX_OPTIONAL, true);
        options.add_flag(PMIX_NODE_INFO, true);
        options.add(PMIX_HOSTNAME, host);
        pmix_value_t* value = nullptr;
        return Value(PMIx_Get(&job, key, options.data(), options.size(), &value) == PMIX_SUCCESS ? value : nullptr);
    }

    std::optional<int> number(pmix_rank_t rank, const char* key) const {
        const Value value = fact(process(rank), key);
        switch (value ? value->type : PMIX_UNDEF) {
        case PMIX_UINT16: return value->data.uint16;
        case PMIX_UINT32: return static_cast<int>(value->data.uint32);
        case PMIX_INT: return value->data.integer;
        case PMIX_PROC_RANK: return static_cast<int>(value->data.rank);
        default: return std::nullopt;
        }
    }

    int required_number(pmix_rank_t rank, const char* key) const {
        if (const auto value = number(rank, key)) return *value;
        throw Error(Status::failed, format("the launcher's PMIx server does not give %s; use another launcher", key));
    }

private:
    pmix_proc_t self_{};
    pid_t owner_ = getpid();
};

// The launcher may not know the parts of a job that mpirun handed to it.
int application_number(const Connection& connection) {
    const char* told = std::getenv("SHUNT_APPNUM");
    if (told != nullptr && !is_under_own_launcher()) return parse_count(told).value_or(0);
    return connection.number(connection.self().rank, PMIX_APPNUM).value_or(0);
}

Identity identity_from(const Connection& connection) {
    const pmix_rank_t rank = connection.self().rank;
    Identity identity{.job = connection.self().nspace, .host = this_host_name(), .rank = static_cast<int>(rank)};
    set_reporter_name(format("rank %d on %s", identity.rank, identity.host.c_str()));
    identity.size = connection.required_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    identity.local_size = connection.required_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE);
    identity.local_rank = connection.required_number(rank, PMIX_LOCAL_RANK);
    identity.application = application_number(connection);
    identity.universe_size = std::max(identity.size, connection.number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE).value_or(0));
    identity.oversubscribed = outnumber_processors(identity.local_size);
    return identity;
}

// Owns what each nonblocking call needs until PMIx answers it. A call that is still open at the end, as when the
// launcher's network is down, is never answered, and PMIx may read its arguments to the last.
class OpenCalls {
public:
    template <class State>
    static State* add(std::shared_ptr<State> state) {
        const std::lock_guard lock(all().mutex_);
        all().states_.emplace(state.get(), state);
        return state.get();
    }

    template <class State>
    static std::shared_ptr<State> take(void* context) {
        const std::lock_guard lock(all().mutex_);
        return std::static_pointer_cast<State>(std::move(all().states_.extract(context).mapped()));
    }

private:
    static OpenCalls& all() {
        static auto* const instance = new OpenCalls; // PMIx's thread may outlive static objects
        return *instance;
    }

    std::mutex mutex_;
    std::map<void*, std::shared_ptr<void>> states_;
};

void announce_wait_for(pmix_rank_t rank) {
    const auto forget = [](pmix_status_t, void* context) { OpenCalls::take<PmixInfo>(context); };
    auto* notice = OpenCalls::add(std::make_shared<PmixInfo>());
    notice->add(awaited_rank_key, &rank, PMIX_PROC_RANK);
    const pmix_status_t status = PMIx_Publish_nb(notice->data(), notice->size(), forget, notice);
    if (status != PMIX_SUCCESS) forget(status, notice);
}

// Calls `found`, from any thread, if the launcher's name service has the key.
void look_up_name(std::string key, std::function<void()> found) {
    struct Question {
        std::string key;
        std::function<void()> found;
        char* keys[2] = {key.data(), nullptr};
    };
    const auto answer = [](pmix_status_t status, pmix_pdata_t* /*entries*/, std::size_t count, void* context) {
        const auto question = OpenCalls::take<Question>(context);
        if (status == PMIX_SUCCESS && count != 0) question->found();
    };
    auto* question = OpenCalls::add(std::shared_ptr<Question>(new Question{std::move(key), std::move(found)}));
    const pmix_status_t status = PMIx_Lookup_nb(question->keys, nullptr, 0, answer, question);
    if (status != PMIX_SUCCESS) answer(status, nullptr, 0, question);
}

// A rank of mpirun may be a script that runs one MPI program after another. Each must find its own peers' addresses.
std::string key_for_this_run(const Connection& connection) {
    int run = 0;
    while (is_under_own_launcher() && connection.fact(connection.self(), addresses_key(run).c_str(), PMIX_IMMEDIATE))
        ++run;
    return addresses_key(run);
}

class PmixJob final : public LaunchedJob {
public:
    explicit PmixJob(std::unique_ptr<Connection> connection)
        : LaunchedJob(identity_from(*connection)), connection_(std::move(connection)) {
        end_when_the_job_does();
        const bool is_spawned = std::getenv(parent_port_variable) != nullptr;
        if (identity_.local_rank == 0 && !is_under_own_launcher() && !is_spawned)
            lifeline_.emplace(LifelineMonitor::variable);
    }

    LauncherServices& services() override { return *services_; }

    void publish(const std::string& bytes) override {
        std::string padded = padding + bytes;
        pmix_value_t value{};
        value.type = PMIX_BYTE_OBJECT;
        value.data.bo = {padded.data(), padded.size()};
        require_pmix(PMIx_Put(PMIX_GLOBAL, key_.c_str(), &value), "cannot publish this rank's addresses");
        require_pmix(PMIx_Commit(), "cannot publish this rank's addresses");
        address_book().add(processes().self(), bytes);
    }

    void start_lookup(int peer, std::function<void(bool)> done) override {
        struct Question {
            AddressBook& book;
            int peer;
            pmix_proc_t process;
            std::string key;
            std::function<void(bool)> done;
        };
        const auto answer = [](pmix_status_t status, pmix_value_t* value, void* context) {
            const auto question = OpenCalls::take<Question>(context);
            const bool found = status == PMIX_SUCCESS && value != nullptr && value->type == PMIX_BYTE_OBJECT &&
                               value->data.bo.size > 0;
            if (found) question->book.add(question->peer, {value->data.bo.bytes + 1, value->data.bo.size - 1});
            question->done(found);
        };
        auto* question = OpenCalls::add(
            std::make_shared<Question>(Question{address_book(), peer, process_of(peer), key_, std::move(done)}));
        const pmix_status_t status =
            PMIx_Get_nb(&question->process, question->key.c_str(), nullptr, 0, answer, question);
        if (status != PMIX_SUCCESS) answer(status, nullptr, question);
    }

    void start_fence(std::span<const int> peers, std::function<void(bool)> done) override {
        struct Fence {
            std::function<void(bool)> done;
            std::vector<pmix_proc_t> processes;
            PmixInfo options;
        };
        const auto finish = [](pmix_status_t status, void* context) {
            const auto ended = OpenCalls::take<Fence>(context);
            ended->done(status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED);
        };
        auto* fence = OpenCalls::add(std::make_shared<Fence>());
        fence->done = std::move(done);
        for (const int peer : peers) {
            if (processes().is_in_own_job(peer)) fence->processes.push_back(process_of(peer));
        }
        if (peers.empty()) fence->processes.push_back(connection_->process(PMIX_RANK_WILDCARD));
        if (fence_collects()) fence->options.add_flag(PMIX_COLLECT_DATA, true);
        const pmix_status_t status = PMIx_Fence_nb(fence->processes.data(), fence->processes.size(),
                                                   fence->options.data(), fence->options.size(), finish, fence);
        if (status != PMIX_SUCCESS) finish(status, fence);
    }

    // Some versions of prterun bring nothing, though asked to.
    bool fence_brings_addresses() const override {
        return is_on_one_host() || (fence_collects() && pmix_launcher() != PmixLauncher::prterun);
    }

    void check_for_absence(std::optional<int> peer, std::function<void()> is_absent) override {
        if (is_under_own_launcher()) announce_wait_for(peer ? process_of(*peer).rank : PMIX_RANK_WILDCARD);
        if (peer && is_under_open_mpi_launcher()) look_up_name(absence_key(process_of(*peer)), std::move(is_absent));
    }

    void announce(Standing standing) override {
        if (!is_under_own_launcher()) return;
        PmixInfo notice;
        notice.add(standing_key, &standing, PMIX_UINT8);
        require_pmix(PMIx_Publish(notice.data(), notice.size()), "cannot tell mpirun whether this rank may exit");
    }

    int distance_to(const char* device) override { return distance_to_device(device); }

    [[noreturn]] void abort(int status, const std::string& reason) override {
        leaving = true;
        flush_standard_streams();
        await_starter();
        // A recoverable job of prterun ends for a failing exit status, but succeeds if its last rank calls PMIx_Abort.
        if (launch::fault_tolerance.boolean() && is_under_open_mpi_launcher())
            _exit(std::max(exit_status_for(status), 1));
        exit_soon(exit_status_for(status)); // in case the launcher never answers
        if (!is_under_guard()) PMIx_Abort(exit_status_for(status), reason.c_str(), nullptr, 0);
        _exit(exit_status_for(status));
    }

private:
    pmix_proc_t process_of(int peer) const {
        const ProcessTable::Range& range = processes().range_of(peer);
        pmix_proc_t process;
        PMIX_LOAD_PROCID(&process, range.job_namespace.c_str(), peer - range.first_peer);
        return process;
    }

    // Under Slurm 22.05 with PMIx 4.2, a fence that collects no data waits only for the ranks on this host.
    bool fence_collects() const {
        return !is_on_one_host() && (identity_.size <= collect_limit.integer() || identity_.job.starts_with("slurm."));
    }

    HostMap::Place place_of_rank(int rank) override { return hosts_.locate(rank); }

    std::string host_of_rank(int peer) override {
        const Value name = connection_->fact(process_of(peer), PMIX_HOSTNAME);
        if (!name || name->type != PMIX_STRING || name->data.string == nullptr)
            throw Error(Status::failed, "the launcher does not name the host of " + processes().describe(peer));
        return name->data.string;
    }

    HostMap::Host describe_host_of(int peer) {
        HostMap::Host host{host_of_rank(peer), {}};
        pmix_proc_t whole_job = process_of(peer);
        whole_job.rank = PMIX_RANK_WILDCARD;
        const Value ranks = connection_->fact_about_host(whole_job, host.name, PMIX_LOCAL_PEERS);
        const ProcessTable::Range& job = processes().range_of(peer);
        if (ranks && ranks->type == PMIX_STRING && ranks->data.string != nullptr)
            host.peers = parse_rank_list(ranks->data.string, {job.first_peer, job.first_peer + job.size});
        return host;
    }

    std::optional<RankLifeline> lifeline_;
    std::unique_ptr<Connection> connection_;
    std::string key_ = key_for_this_run(*connection_);
    std::unique_ptr<LauncherServices> services_ = make_pmix_services();
    HostMap hosts_{[this](int peer) { return describe_host_of(peer); }};
};

pmix_status_t publish_for_good(PmixInfo& entry) {
    const pmix_persistence_t persistence = PMIX_PERSIST_SESSION;
    entry.add(PMIX_PERSISTENCE, &persistence, PMIX_PERSIST);
    return PMIx_Publish(entry.data(), entry.size());
}

} // namespace

std::unique_ptr<LaunchedJob> join_pmix_job() {
    return std::make_unique<PmixJob>(std::make_unique<Connection>());
}

void declare_absence_to_pmix() {
    if (!is_under_open_mpi_launcher()) return;
    const Connection connection;
    PmixInfo entry;
    entry.add_flag(absence_key(connection.self()).c_str(), true);
    require_pmix(publish_for_good(entry), "cannot tell the launcher that this rank has not used MPI");
}

void declare_failed_spawn_to_pmix(const std::string& reason) {
    const Connection connection;
    PmixInfo entry;
    entry.add((std::string(spawn_failure_key_prefix) + connection.self().nspace).c_str(), reason);
    publish_for_good(entry); // which fails if another rank has been first
}

} // namespace shunt
