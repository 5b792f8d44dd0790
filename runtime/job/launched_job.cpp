#include "runtime/job/launched_job.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <future>
#include <utility>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"

namespace shunt {

// Each lane may take a descriptor, and the usual soft limit is far below the hard one.
void LaunchedJob::allow_descriptors_for(int ranks) {
    const rlim_t wanted = 256 + 8 * static_cast<rlim_t>(ranks);
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
    limit.rlim_cur = std::min(wanted, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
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
