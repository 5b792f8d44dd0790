#include "runtime/job/launched_job.hpp"

#include <stdio_ext.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <utility>

#include "framework/component/validation.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/crash.hpp"
#include "runtime/job/pmix_job.hpp"
#include "runtime/job/singleton.hpp"

namespace shunt {
namespace {

constexpr char claim_variable[] = "SHUNT_RANK_TAKEN";

// Running each process as a job of its own would give wrong results in silence.
void refuse_other_launchers() {
    const auto count = [](const char* name) { return parse_count(environment_variable(name)).value_or(0); };
    const auto refuse = [](const char* launcher, const char* remedy) {
        throw Error(Status::bad_input,
                    format("this process was started by %s, which offers it no PMIx server. %s", launcher, remedy));
    };
    constexpr char use_another[] = "Use Shunt's mpirun, or prterun, orterun or srun --mpi=pmix.";
    const bool by_hydra = count("MPI_LOCALNRANKS") > 0 || !environment_variable("PMI_PORT").empty();
    // A PMIx launcher may set the other variables too. But with Hydra's, the PMIx server is an enclosing job's.
    const bool has_pmix = !environment_variable("PMIX_NAMESPACE").empty();
    if (has_pmix && !by_hydra) return;
    if (!by_hydra && count("SLURM_STEP_NUM_TASKS") > 1 && !environment_variable("SLURM_PROCID").empty()) {
        refuse("srun", "Use srun --mpi=pmix, or Shunt's mpirun.");
    }
    if (count("PMI_SIZE") > 1 || !environment_variable("PMI_PORT").empty())
        refuse("a PMI launcher such as Hydra", use_another);
    if (has_pmix) return;
    if (count("OMPI_COMM_WORLD_SIZE") > 1) refuse("an old Open MPI launcher", use_another);
    if (count("ALPS_APP_PE") > 0) refuse("aprun", use_another);
}

// A program that a rank starts with system() inherits the rank's variables, but is not the rank.
std::unique_ptr<LaunchedJob> join_as_launched() {
    refuse_other_launchers();
    if (environment_variable("PMIX_NAMESPACE").empty()) return make_singleton_job();
    const std::string rank = environment_variable("PMIX_NAMESPACE") + ' ' + environment_variable("PMIX_RANK") + ' ';
    const std::string claim = rank + std::to_string(getpid());
    const std::string earlier = environment_variable(claim_variable);
    if (earlier.starts_with(rank) && earlier != claim) return make_singleton_job();
    if (earlier != claim) setenv(claim_variable, claim.c_str(), 1);
    return join_pmix_job();
}

// Each lane may take a descriptor, and the usual soft limit is far below the hard one.
void allow_descriptors_for(int ranks) {
    const rlim_t wanted = 256 + 8 * static_cast<rlim_t>(ranks);
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
    limit.rlim_cur = std::min(wanted, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
}

// Under a launcher the output is a pipe, so stdio would hold lines back, and lose them if another rank failed.
void buffer_output_by_line() {
    const bool unbuffered = __fbufsize(stdout) == 1;
    if (std::getenv("PMIX_NAMESPACE") == nullptr || unbuffered || __flbf(stdout) != 0) return;
    std::fflush(stdout);
    setvbuf(stdout, nullptr, _IOLBF, 0);
}

void validate_settings(const Identity& identity) {
    try {
        check_declared_parameters();
    } catch (const Error&) {
        // Every rank has this error. One for each host reports it, and the job's end spares the user the others.
        if (identity.local_rank != 0) sleep(2);
        throw;
    }
    static bool validated = false;
    if (identity.rank != 0 || std::exchange(validated, true)) return;
    for (const std::string& warning : warnings_about_settings()) report(warning);
    for (const std::string& line : parameters_to_show()) report_untimed(line);
}

} // namespace

std::unique_ptr<LaunchedJob> LaunchedJob::join() {
    std::unique_ptr<LaunchedJob> job = join_as_launched();
    const Identity& identity = job->identity();
    const std::string who = format("rank %d on %s", identity.rank, identity.host.c_str());
    set_reporter_name(who);
    report_with_times();
    set_speaks_for_host(identity.local_rank == 0);
    validate_settings(identity);
    report_crashes(who);
    allow_descriptors_for(identity.size);
    buffer_output_by_line();
    return job;
}

// Open MPI's launchers make each rank a group leader, which tells it from a program that the rank runs.
void LaunchedJob::leave_without_joining() noexcept {
    if (!environment_variable(claim_variable).empty() || getpgrp() != getpid()) return;
    try {
        declare_absence_to_pmix();
    } catch (const std::exception& error) {
        report(error.what());
    }
}

void LaunchedJob::end_because(const std::string& cause) {
    const std::string reason = cause + ". Ending the job";
    report(reason);
    abort(1, reason);
}

void LaunchedJob::add_contact(int peer, const std::string& host) {
    if (processes().is_in_own_job(peer)) return static_cast<void>(rank_on_host_.emplace(host, peer));
    const ProcessTable::Range& job = processes().range_of(peer);
    if (!contacts_.emplace(peer, Contact{host, job.pin}).second) return;
    allow_descriptors_for(processes_in_contact());
    if (contacts_of_job_[job.job]++ == 0) services().note_connection(job.job_namespace, true);
}

void LaunchedJob::announce_parting(int peer) noexcept {
    const auto contact = contacts_.find(peer);
    if (contact == contacts_.end() || std::exchange(contact->second.is_parting, true)) return;
    const ProcessTable::Range& job = processes().range_of(peer);
    if (--contacts_of_job_[job.job] != 0) return;
    contacts_of_job_.erase(job.job);
    try {
        services().note_connection(job.job_namespace, false);
    } catch (const Error& error) {
        report(error.what());
    }
}

void LaunchedJob::remove_contact(int peer) {
    announce_parting(peer);
    contacts_.erase(peer);
    address_book_.erase(peer);
}

int LaunchedJob::host_number(int peer) {
    if (processes().is_in_own_job(peer)) return is_on_one_host() ? 0 : place_of_rank(peer).host;
    const std::string& host = contacts_.at(peer).host;
    if (const auto known = rank_on_host_.find(host); known != rank_on_host_.end()) return host_number(known->second);
    // This job has no more hosts than ranks.
    return identity_.size + other_host_numbers_.try_emplace(host, other_host_numbers_.size()).first->second;
}

int LaunchedJob::end_of_host_block(int peer) {
    if (!processes().is_in_own_job(peer)) return peer + 1;
    return is_on_one_host() ? identity_.size : place_of_rank(peer).end;
}

std::string LaunchedJob::host_name(int peer) {
    if (processes().is_in_own_job(peer)) return is_on_one_host() ? identity_.host : host_of_rank(peer);
    const auto contact = contacts_.find(peer);
    return contact == contacts_.end() ? "an unknown host" : contact->second.host;
}

void LaunchedJob::request_addresses(int peer) {
    address_book_.request(peer);
    search_(peer);
}

std::string LaunchedJob::lookup(int peer) {
    const auto answered = std::make_shared<std::promise<void>>();
    start_lookup(peer, [answered](bool) { answered->set_value(); });
    answered->get_future().wait();
    if (std::optional<std::string> bytes = address_book_.find(peer)) return std::move(*bytes);
    throw Error(Status::failed, "the launcher cannot find the addresses of " + processes().describe(peer));
}

} // namespace shunt
