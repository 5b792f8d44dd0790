#include "mca/bml/r2/report/reporter.hpp"

#include <algorithm>
#include <cinttypes>
#include <set>
#include <utility>

#include "framework/util/diagnostics.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"

namespace shunt::bml::r2 {
namespace {

using Knowledge = Claim::Knowledge;

// Past these the report has a line per device, and then only from each host's first rank and those that lost a lane.
constexpr int largest_job_listed_by_lane = 8;
constexpr int largest_job_listed_by_rank = 64;

struct Totals {
    std::uint64_t sent = 0, received = 0, failovers = 0;
    Nanos down = 0;
    std::set<int> peers;

    void add(const Path& path, Nanos now) {
        sent += path.bytes_sent;
        received += path.bytes_received;
        failovers += path.counters.failovers;
        down = std::max(down, path.time_down + (path.lost_at == never ? 0 : now - path.lost_at));
        peers.insert(path.peer);
    }
    std::string text() const {
        return format("sent %" PRIu64 " B, received %" PRIu64 " B, failovers %" PRIu64 ", down %.2f s", sent, received,
                      failovers, to_seconds(down));
    }
};

// By Fault.
constexpr struct {
    const char* word;
    std::uint64_t DeviceCounters::*counter;
} faults[] = {
    {"", nullptr},
    {"loss", &DeviceCounters::demotions_for_loss},
    {"rate", &DeviceCounters::demotions_for_rate},
    {"MTU", &DeviceCounters::demotions_for_mtu},
    {"checksum", &DeviceCounters::demotions_for_checksum},
};

Knowledge knowledge_of_loss(const Path& path) {
    if (path.cause_is_hearsay) return Knowledge::heard_of_it;
    return path.counters.checksum_errors != 0 ? Knowledge::has_evidence : Knowledge::saw_it;
}

} // namespace

Reporter::Reporter(Job& job, const Settings& settings)
    : job_(job),
      settings_(settings),
      log_(job, settings),
      incidents_(settings, job.processes().name_of(job.processes().self()),
                 job.processes().size() > 2 * job.identity().local_size) {}

std::string Reporter::name_of(int peer) {
    return job_.processes().describe(peer) + " on " + job_.host_name(peer);
}

void Reporter::up(const Path& path) {
    log_.record("up", path.peer, &path, {});
    if (settings_.verbosity >= 1) settings_.tell_user("opened " + name_of(path));
}

// A job that starts without one of its rails has less to fall back on than its user thinks.
void Reporter::unavailable(Path& path, const Path* replacement) {
    if (path.last_resort) return;
    log_.record("unavailable", path.peer, &path, {path.cause, replacement});
    tell_tools(Event::Sort::unavailable, path.peer, &path, replacement);
    if (!replacement) return;
    path.told_out_of_use_at = settings_.now();
    say(Subject::unavailable, path.peer, &path,
        "cannot open " + name_of(path) + " (" + path.cause + "); using " + replacement->name);
}

void Reporter::lost(Path& path, const Path* replacement, bool is_new) {
    log_.record("lost", path.peer, &path, {path.cause, replacement});
    if (is_new) tell_tools(Event::Sort::lost, path.peer, &path, replacement);
    const bool is_reopened = replacement == &path;
    if (!is_reopened) path.told_out_of_use_at = std::min(path.told_out_of_use_at, path.lost_at);
    // Otherwise a line about the outage or the demotion says it all.
    if (!is_new || !replacement || path.health == Health::demoted) return;
    say(is_reopened ? Subject::reopened : Subject::lost, path.peer, &path,
        "lost " + name_of(path) + " (" + path.cause + "); now using " + replacement->name +
            (is_reopened ? " again" : ""),
        knowledge_of_loss(path));
}

void Reporter::lost_spare(const Path& path, const Path& in_use) {
    log_.record("lost", path.peer, &path, {.cause = path.cause, .replacement = &in_use, .is_idle_spare = true});
}

void Reporter::suspected(Path& path, const Path& replacement) {
    ++path.counters.suspicions;
    log_.record("suspect", path.peer, &path, {path.evidence, &replacement});
    if (settings_.verbosity >= 1) settings_.tell_user("probing " + name_of(path) + " (" + path.evidence + ")");
}

void Reporter::demoted(Path& path, const Path* replacement) {
    SHUNT_ASSERT(path.fault != Fault::none);
    const auto& [word, counter] = faults[static_cast<std::size_t>(path.fault)];
    ++path.counters.demotions;
    ++(path.counters.*counter);
    path.told_out_of_use_at = std::min(path.told_out_of_use_at, settings_.now());
    log_.record("demoted", path.peer, &path, {path.evidence, replacement, word});
    tell_tools(Event::Sort::demoted, path.peer, &path, replacement);
    say(Subject::demoted, path.peer, &path,
        "demoted " + name_of(path) + " (" + path.evidence + ")" +
            (replacement ? "; now using " + replacement->name : ""),
        path.demotion_is_hearsay ? Knowledge::heard_of_it : Knowledge::has_evidence);
}

void Reporter::restored(Path& path, bool was_lost) {
    const Nanos since = std::exchange(path.told_out_of_use_at, never);
    if (since != never || was_lost) tell_tools(Event::Sort::restored, path.peer, &path, nullptr);
    if (since == never) {
        if (was_lost && !path.has_alternative) up(path);
        if (!path.evidence.empty()) log_.record("cleared", path.peer, &path, {});
        return;
    }
    log_.record("restored", path.peer, &path, {});
    say(Subject::restored, path.peer, &path,
        format("%s is back after %.1f s", name_of(path).c_str(), to_seconds(settings_.now() - since)));
}

void Reporter::ends_out_of_use(const Path& path) {
    const bool is_demoted = path.health == Health::demoted;
    const std::string state = is_demoted ? " demoted (" + path.evidence : " lost (" + path.cause;
    say(Subject::job_ends, path.peer, &path, "the job ends with " + name_of(path) + state + ")",
        is_demoted ? Knowledge::has_evidence : knowledge_of_loss(path));
}

void Reporter::closed_idle(int peer) {
    log_.record("idle", peer, nullptr, {});
    if (settings_.verbosity >= 1) settings_.tell_user("closed the idle lanes to " + name_of(peer));
}

void Reporter::outage(int peer, const std::string& rails) {
    log_.record("outage", peer, nullptr, {rails});
    tell_tools(Event::Sort::outage, peer, nullptr, nullptr);
    const char* limit = launch::fault_tolerance.boolean() ? "mpi_ft_silence_timeout" : "pml_ob1_outage_timeout";
    say(Subject::outage, peer, nullptr,
        "no lane to " + name_of(peer) + ": " + rails + ". No data is lost: still trying, until " + limit +
            " has passed");
}

void Reporter::churn(int peer, const std::string& rails) {
    log_.record("outage", peer, nullptr, {rails});
    say(Subject::outage, peer, nullptr,
        "lanes to " + name_of(peer) + " open, but none lasts and no data moves: " + rails +
            ". Check that the rails carry packets of their full MTU. Still trying, until pml_ob1_outage_timeout has "
            "passed");
}

void Reporter::resumed(const Path& path, Nanos down_for) {
    log_.record("resumed", path.peer, &path, {.replacement = &path});
    tell_tools(Event::Sort::resumed, path.peer, nullptr, &path);
    say(Subject::resumed, path.peer, nullptr,
        format("resumed with %s after %.1f s; now using %s", name_of(path.peer).c_str(), to_seconds(down_for),
               path.name.c_str()));
}

// The error that follows may end the job, so nothing is held back.
void Reporter::unreachable(int peer, const std::string& cause) {
    log_.record("unreachable", peer, nullptr, {cause});
    incidents_.print_due(never);
    log_.flush();
}

void Reporter::unanswered(const Path& path, Nanos waited) {
    say(Subject::unanswered, path.peer, &path,
        format("%s has taken a connection over %s but not answered in %.0f s. Is it stopped? Still waiting",
               name_of(path.peer).c_str(), path.name.c_str(), to_seconds(waited)));
}

void Reporter::say(Subject subject, int peer, const Path* path, std::string line, Knowledge knowledge) {
    const ProcessTable& processes = job_.processes();
    incidents_.raise({subject,
                      knowledge,
                      processes.name_of(processes.self()),
                      path ? path->local->name : "",
                      {job_.host_name(processes.self()), job_.host_name(peer)}},
                     peer, std::move(line));
}

void Reporter::heard_claim(std::string_view bytes) {
    if (const std::optional<Claim> claim = Claim::decode(bytes)) incidents_.heard(*claim);
}

void Reporter::tell_tools(Event::Sort sort, int peer, const Path* path, const Path* replacement) const {
    if (!event_observer) return;
    Event event{sort, settings_.now(), peer, path ? path->local->name : "",
                replacement ? replacement->local->name : ""};
    if (path) {
        event.evidence = sort == Event::Sort::demoted ? static_cast<int>(path->fault) : 0;
        event.bytes_sent = path->bytes_sent;
        event.bytes_received = path->bytes_received;
    }
    event_observer(event);
}

void Reporter::report(const std::vector<const Path*>& paths) {
    const Nanos now = settings_.now();
    const ProcessTable& processes = job_.processes();
    std::map<std::string, Totals> by_device;
    for (const Path* path : paths) {
        if (processes.size() > largest_job_listed_by_lane) {
            by_device[path->local->name].add(*path, now);
            continue;
        }
        Totals totals;
        totals.add(*path, now);
        report_untimed(format("lane %s to %s: %s", path->name.c_str(), processes.describe(path->peer).c_str(),
                              totals.text().c_str()));
    }
    for (const auto& [name, totals] : by_device) {
        if (processes.size() > largest_job_listed_by_rank && job_.identity().local_rank != 0 && totals.failovers == 0)
            continue;
        const std::size_t peers = totals.peers.size();
        report_untimed(
            format("lane %s to %zu rank%s: %s", name.c_str(), peers, peers == 1 ? "" : "s", totals.text().c_str()));
    }
}

} // namespace shunt::bml::r2
