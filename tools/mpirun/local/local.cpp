#include "tools/mpirun/local/local.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "framework/util/diagnostics.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "runtime/job/launched_job.hpp"
#include "runtime/job/pmix.hpp"
#include "runtime/job/starter.hpp"
#include "tools/mpirun/local/dynamic_requests.hpp"
#include "tools/mpirun/local/server.hpp"
#include "tools/mpirun/placement/core_claims.hpp"
#include "tools/mpirun/placement/job_map.hpp"
#include "tools/mpirun/processes/rank.hpp"
#include "tools/mpirun/processes/supervisor.hpp"

namespace shunt::launch {
namespace {

constexpr int most_ranks = 65535; // PMIx numbers a host's ranks in 16 bits

// The variables of a job that this mpirun is itself part of mean nothing to the new one.
void forget_enclosing_job() {
    for (const auto& entry : current_environment()) {
        const std::string& name = entry.first;
        const bool configures_pmix = name.starts_with("PMIX_MCA_") || name == "PMIX_INSTALL_PREFIX";
        if (name.starts_with("PMIX_") && !configures_pmix) unsetenv(name.c_str());
    }
    for (const char* name : {starter_output_variable, starter_process_variable, starter_socket_variable})
        unsetenv(name);
}

// Returns the limit that the user had.
rlimit raise_descriptor_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
    return limit;
}

// This host, with the slots that the part was given, or else one for each core.
Host host_of(const Application& application, const Capacity& capacity) {
    const std::vector<Host>& hosts = application.hosts;
    const bool by_cores = hosts.empty() || (hosts.size() == 1 && hosts[0].one_per_core);
    return {this_host_name(), by_cores ? capacity.ranks : total_slots(hosts)};
}

// Each rank's part of "a : b".
std::vector<int> applications_of_ranks(const Options& options, const Topology& topology, const Placement& placement) {
    const Capacity capacity = capacity_of(topology, placement);
    std::vector<int> parts;
    for (std::size_t part = 0; part < options.applications.size(); ++part) {
        const Application& application = options.applications[part];
        const int ranks =
            application.ranks > 0 ? application.ranks : quota_of(host_of(application, capacity), capacity, placement);
        if (parts.size() + ranks > most_ranks) {
            throw Error(Status::bad_input, format("one host can run at most %d ranks", most_ranks));
        }
        parts.insert(parts.end(), ranks, static_cast<int>(part));
    }
    return parts;
}

// A placement that the user chose is for the first job, and says nothing of which cores that leaves to a spawned one.
Placement placement_for(bool is_spawned) {
    Placement placement = Placement::requested();
    if (is_spawned && !(binding_policy.text().empty() && mapping_policy.text().empty()))
        placement.binding = Placement::Binding::none;
    return placement;
}

Child describe_application(const Options& options, const Application& application, Environment environment) {
    for (const std::string& name : withheld_variables(application.inheritance, application.exports))
        environment.erase(name);
    for (const auto& [name, value] : application.exports) environment[name] = value;
    for (const auto& [name, setting] : options.settings) {
        for (const std::string& entry : environment_entries(name, setting)) set_entry(environment, entry);
    }
    environment[own_launcher_variable] = "1";
    if (!application.folder.empty()) {
        char folder[PATH_MAX];
        if (realpath((application.folder + "/.").c_str(), folder) == nullptr) {
            throw Error(Status::bad_input, format("cannot start in %s (--wdir): %s", application.folder.c_str(),
                                                  error_text(errno).c_str()));
        }
        environment["PWD"] = folder;
    }
    return {find_program(application, environment), application.command, environment, application.folder};
}

bool same_file(int one, int other) {
    struct stat first {};
    struct stat second {};
    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

class LocalJob final : public Supervisor {
public:
    LocalJob(const Options& options, Assignment assignment, CoordinatorClient& coordinator)
        : Supervisor(Children::ranks, options, std::move(assignment.lifeline)),
          options_(options),
          assignment_(std::move(assignment)),
          coordinator_(coordinator) {}

    int run() {
        const Placement placement = placement_for(assignment_.spawned.has_value());
        const std::vector<int> parts = applications_of_ranks(options_, topology_, placement);
        ranks_.resize(parts.size());
        std::vector<Child> templates;
        templates.reserve(options_.applications.size());
        for (const Application& application : options_.applications) {
            templates.push_back(describe_application(options_, application, environment_));
        }
        display(placement, parts);
        const std::vector<CpuSet> bindings = bind(placement, parts);
        server_.emplace(topology_, assignment_.job, parts, std::max(size(), universe_size()), coordinator_);
        start_ranks(*server_, templates, parts, bindings);

        forwarder_.start();
        const int status = watch();
        forwarder_.finish();
        await(forwarder_.finished_descriptor());
        return status == 0 && forwarder_.lost_output() ? 1 : status;
    }

private:
    struct Rank {
        bool has_joined = false; // ever
        Standing standing = Standing::finalized;
        bool left_before_init = false; // it has exited after using only sessions
        bool is_absent = false;        // it has exited without ever joining
        int awaited_by = -1;           // a rank that cannot go on without it
    };

    int size() const { return static_cast<int>(ranks_.size()); }

    std::string name_of(int rank) const {
        const std::string job = assignment_.spawned ? format(" of spawned job %d", assignment_.number) : "";
        return format("rank %d%s on %s", rank, job.c_str(), host_.c_str());
    }

    int universe_size() const {
        if (assignment_.spawned) return assignment_.spawned->universe_size;
        Placement placement = Placement::requested();
        placement.units_per_rank = 0;
        return host_of(options_.applications.front(), capacity_of(topology_, placement)).slots;
    }

    // Until then, a failure is only an error of the parent's MPI_Comm_spawn.
    bool parent_waits() const { return assignment_.spawned && !a_rank_has_connected(); }

    void display(const Placement& placement, const std::vector<int>& parts) const {
        if (options_.display_allocation) {
            const Host host = host_of(options_.applications.front(), capacity_of(topology_, placement));
            std::fputs(describe_allocation({.applications = {{.hosts = {host}}}}).c_str(), stdout);
        }
        for (int rank = 0; rank < size() && options_.display_map; ++rank)
            std::fputs(map_line(rank, host_, rank, parts[rank], options_.applications[parts[rank]].command[0]).c_str(),
                       stdout);
        std::fflush(stdout);
    }

    // The set of an unbound rank is empty.
    std::vector<CpuSet> bind(const Placement& placement, const std::vector<int>& parts) {
        std::vector<Demand> demands(parts.size());
        for (int rank = 0; rank < size(); ++rank) {
            demands[rank].threads = threads_of(options_.applications[parts[rank]]);
            if (!options_.rank_slots.empty()) demands[rank].slots = options_.rank_slots[rank];
        }
        std::vector<CpuSet> bindings =
            place_ranks(topology_, placement, demands, [&](const hwloc_obj& core) { return claims_.claim(core); });
        if (bindings.empty()) claims_.release();
        while (bindings.size() < parts.size()) bindings.push_back(listed_processors(topology_, placement));
        if (!report_bindings.boolean()) return bindings;
        for (int rank = 0; rank < size(); ++rank)
            report(name_of(rank) + ' ' + describe_binding(topology_, placement, bindings[rank]));
        return bindings;
    }

    // A terminal keeps lines whole by itself, and a lone rank has no other to mix with.
    Descriptor open_plain_stream(int stream) {
        return size() == 1 || isatty(stream) != 0 ? Descriptor() : forwarder_.open({.destination = stream});
    }

    RankStreams open_streams(const RankIdentity& identity) {
        if (options_.output.needs_forwarding()) return RankStreams::open(forwarder_, options_.output, identity);
        RankStreams streams{.output = open_plain_stream(STDOUT_FILENO)};
        // One pipe for both keeps their order.
        streams.are_merged = options_.output.merge || (streams.output && same_file(STDOUT_FILENO, STDERR_FILENO));
        if (!streams.are_merged) streams.errors = open_plain_stream(STDERR_FILENO);
        return streams;
    }

    // No rank runs until all exist. So a job starts whole or not at all, and no rank inherits another's connection.
    void start_ranks(const Server& server, const std::vector<Child>& templates, const std::vector<int>& parts,
                     const std::vector<CpuSet>& bindings) {
        const Descriptor no_input(::open("/dev/null", O_RDONLY | O_CLOEXEC));
        const Pipe gate = Pipe::make();
        for (int rank = 0; rank < size(); ++rank) {
            Child child = templates[parts[rank]];
            server.admit(rank, child.environment);
            const RankIdentity identity{assignment_.number, rank, size(), rank, size()};
            name_rank(identity, child.environment);
            if (bindings[rank].count() != 0) child.processors = bindings[rank].mask();
            child.descriptor_limit = users_descriptor_limit_;
            child.gate[0] = gate.reader.get();
            child.gate[1] = gate.writer.get();

            const RankStreams streams = open_streams(identity);
            streams.give_to(child);
            if (rank != 0 || !options_.first_rank_reads_input) child.streams[STDIN_FILENO] = no_input.get();
            adopt(start_child(child));
        }
        require_spare_descriptors(no_input);
        const std::string passes(ranks_.size(), '.');
        if (write(gate.writer.get(), passes.data(), passes.size()) != size()) {
            throw Error(Status::failed, "cannot release the ranks: " + error_text(errno));
        }
    }

    // Out of descriptors, PMIx would leave the ranks waiting for ever.
    void require_spare_descriptors(const Descriptor& any) const {
        std::vector<Descriptor> spares;
        for (int count = 0; count < size(); ++count) {
            if (spares.emplace_back(dup(any.get()))) continue;
            throw Error(Status::no_resources, "too few descriptors: mpirun needs three for each rank; raise ulimit -n");
        }
    }

    // A rank's peers notice its death and fail in turn, so of simultaneous events a signal is taken for the cause,
    // then an exit, and last an abort.
    void handle_exits(const std::vector<Exit>& exits) override {
        const std::vector<Server::News> all_news = Server::take_news();
        std::vector<Server::News> aborts;
        for (const Server::News& news : all_news) {
            if (news.rank < 0 || news.rank >= size()) continue;
            if (news.kind == Server::News::Kind::aborted) aborts.push_back(news);
            if (news.kind == Server::News::Kind::joined) {
                ranks_[news.rank].has_joined = true;
                ranks_[news.rank].standing = Standing::in_job;
            }
            if (news.kind == Server::News::Kind::stands) ranks_[news.rank].standing = static_cast<Standing>(news.value);
            if (news.kind == Server::News::Kind::left) ranks_[news.rank].standing = Standing::finalized;
            if (news.kind == Server::News::Kind::waits && news.value < 0) all_awaited_ = true;
            if (news.kind == Server::News::Kind::waits && news.value >= 0 && news.value < size())
                ranks_[news.value].awaited_by = news.rank;
        }
        if (ending()) return;
        for (const Exit& exit : exits) {
            if (WIFSIGNALED(exit.wait_status)) handle_signal(exit.child, exit.wait_status);
        }
        for (const Exit& exit : exits) {
            const auto its_own = [&](const Server::News& news) { return news.rank == exit.child; };
            if (WIFEXITED(exit.wait_status) && std::none_of(aborts.begin(), aborts.end(), its_own)) {
                handle_exit(exit.child, WEXITSTATUS(exit.wait_status));
            }
        }
        for (const Server::News& news : aborts) {
            stop(exit_status_for(news.value),
                 format("%s aborted the job with status %d", name_of(news.rank).c_str(), exit_status_for(news.value)));
        }
        stop_if_an_absentee_is_awaited();
        if (is_told_to_end_) stop(1, ""); // last, since this job may itself have been the cause
    }

    // With sessions, a rank that nobody needs may leave MPI alone.
    void stop_if_an_absentee_is_awaited() {
        for (int rank = 0; rank < size(); ++rank) {
            if (all_awaited_ && (ranks_[rank].is_absent || ranks_[rank].left_before_init))
                stop(1, name_of(rank) + " exited without calling MPI_Init, which the other ranks called");
            if (!ranks_[rank].is_absent) continue;
            if (const int waiter = ranks_[rank].awaited_by; waiter >= 0) {
                stop(1, format("%s exited without calling MPI_Init or MPI_Session_init, and rank %d waits for it",
                               name_of(rank).c_str(), waiter));
            }
        }
    }

    void handle_signal(int rank, int wait_status) {
        const int signal = WTERMSIG(wait_status);
        const char* remark = WCOREDUMP(wait_status) ? ", and dumped core"
                             : signal == SIGKILL    ? ", perhaps for lack of memory"
                                                    : "";
        if (signal == SIGPIPE) return stop(128 + signal, ""); // as from `mpirun ... | head`
        handle_death(rank, 128 + signal,
                     format("%s was killed by %s (%s)%s", name_of(rank).c_str(), signal_name(signal).c_str(),
                            strsignal(signal), remark));
    }

    // A death that others survive does not count towards the job's exit status.
    void handle_death(int rank, int status, const std::string& message) {
        if (ranks_[rank].standing != Standing::dispensable || parent_waits()) return stop(status, message);
        const bool was_last = ++deaths_ == size();
        if (!was_last) Server::announce_death(assignment_.job, rank);
        if (!coordinator_.report_death(rank, was_last) && was_last) return stop(status, message);
        say(message + "; the job goes on without it");
    }

    void handle_exit(int rank, int status) {
        Rank& state = ranks_[rank];
        const std::string message = format("%s exited with status %d", name_of(rank).c_str(), status);
        state.left_before_init = state.standing == Standing::between_sessions;
        if (parent_waits()) {
            stop(1, message + (state.has_joined ? " before MPI_Init had returned" : " without calling MPI_Init"));
        } else if (state.standing == Standing::in_job || state.standing == Standing::dispensable) {
            handle_death(rank, std::max(status, 1), message + " without calling MPI_Finalize");
        } else if (status != 0 && state.has_joined) {
            fail(status, message); // nobody waits for it, so the others may finish
        } else if (status != 0) {
            stop(status, message);
        } else if (!state.has_joined) {
            state.is_absent = true;
        }
    }

    void stop(int status, const std::string& message) {
        fail(status, parent_waits() ? "" : message);
        if (!ending()) coordinator_.report_failure(this->status(), message);
        end_job(SIGTERM);
    }

    void handle_notice(const Notice& notice) override {
        if (notice.kind == Notice::Kind::death) Server::announce_death(notice.job, notice.rank);
        if (notice.kind == Notice::Kind::end) is_told_to_end_ = true;
    }

    int news_descriptor() const override { return Server::descriptor(); }
    void say(const std::string& message) override {
        if (!options_.quiet) forwarder_.say(message);
    }

    const Options& options_;
    const Assignment assignment_;
    CoordinatorClient& coordinator_;
    const std::string host_ = this_host_name();
    const Environment environment_ = current_environment(); // before hwloc's and PMIx's settings join it
    const rlimit users_descriptor_limit_ = raise_descriptor_limit();
    const Topology topology_ = usable_topology();
    CoreClaims claims_;
    Forwarder forwarder_;
    std::optional<Server> server_;
    std::vector<Rank> ranks_;
    int deaths_ = 0;
    bool is_told_to_end_ = false;
    bool all_awaited_ = false; // a rank waits in MPI_Init
};

} // namespace

int run_on_this_host(const Options& options, Assignment assignment, CoordinatorClient& coordinator) {
    forget_enclosing_job();
    // Never destroyed: other threads use it until the process exits.
    static auto* const job = new LocalJob(options, std::move(assignment), coordinator);
    return job->run();
}

} // namespace shunt::launch
