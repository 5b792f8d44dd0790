#include "mca/bml/r2/report/event_recorder.hpp"

#include <syslog.h>

#include <cinttypes>

#include "framework/util/json.hpp"
#include "framework/util/process.hpp"
#include "framework/util/text.hpp"

namespace shunt::bml::r2 {
namespace {

// A job that is killed logs no end. These lines show for how long it ran, and so for how long a lane was down.
constexpr std::chrono::minutes heartbeat_interval{5};

std::string field(const char* name, std::string_view value) {
    return format(R"(,"%s":)", name) + json_string(value);
}

// The id that Slurm, PBS, LSF or Grid Engine gave to the job script, or "".
std::string batch_job() {
    for (const char* variable : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
        if (std::string id = environment_variable(variable); !id.empty()) return id;
    }
    return environment_variable("SGE_ROOT").empty() ? "" : environment_variable("JOB_ID");
}

int priority_of(std::string_view event) {
    if (event == "outage" || event == "unreachable") return LOG_ERR;
    if (event == "lost" || event == "unavailable" || event == "demoted") return LOG_WARNING;
    return event == "restored" || event == "resumed" ? LOG_NOTICE : LOG_INFO;
}

// Scripts pick fields by their position too, so a new one goes at the end.
EventLine compose(const Identity& self, int peer_rank, std::string_view event, const std::string& other_fields) {
    timespec time{}; // printed in two parts, since %f would follow the application's locale
    clock_gettime(CLOCK_REALTIME, &time);
    return {priority_of(event),
            format(R"({"time":%lld.%06ld,"rank":%d,"host":%s,"peer":%d)", static_cast<long long>(time.tv_sec),
                   time.tv_nsec / 1000, self.rank, json_string(self.host).c_str(), peer_rank) +
                field("event", event) + other_fields + "}"};
}

EventLine about_self(const Identity& self, std::string_view event, const std::string& job_fields) {
    return compose(self, self.rank, event, field("peer_host", self.host) + job_fields);
}

} // namespace

EventRecorder::EventRecorder(Job& job, const Settings& settings) : job_(job) {
    if (settings.event_log.empty() && !settings.event_syslog) return;
    const Identity& self = job.identity();
    job_fields_ = field("job", self.job);
    if (const std::string id = batch_job(); !id.empty()) job_fields_ += field("batch_job", id);

    std::optional<EventLog::Heartbeat> heartbeat;
    if (self.rank == 0)
        heartbeat = {heartbeat_interval, [self, fields = job_fields_] { return about_self(self, "running", fields); }};
    const auto add = [&](EventSink sink) {
        logs_.emplace_back(std::move(sink), settings.tell_user, self.local_rank == 0, heartbeat);
    };
    if (!settings.event_log.empty()) add(file_sink(settings.event_log, self));
    if (settings.event_syslog) add(syslog_sink());
}

EventRecorder::~EventRecorder() {
    for (EventLog& log : logs_) log.append(about_self(job_.identity(), "end", job_fields_));
}

void EventRecorder::record(std::string_view event, int peer, const Path* path, const Details& details) {
    if (logs_.empty()) return;
    const ProcessTable& processes = job_.processes();
    std::string fields;
    if (path) fields += field("lane", path->name);
    if (details.evidence) fields += field("evidence", details.evidence);
    if (!details.cause.empty()) fields += field("cause", details.cause);
    if (details.replacement) fields += field("using", details.replacement->name);
    if (path) fields += format(R"(,"sent":%)" PRIu64 R"(,"received":%)" PRIu64, path->bytes_sent, path->bytes_received);
    if (job_.is_in_contact(peer)) fields += field("peer_host", job_.host_name(peer));
    fields += job_fields_;
    if (!processes.is_in_own_job(peer)) fields += field("peer_job", processes.range_of(peer).job_namespace);
    if (details.is_idle_spare) fields += R"(,"spare":true)";
    const EventLine line = compose(job_.identity(), processes.name_of(peer).rank, event, fields);
    for (EventLog& log : logs_) log.append(line);
}

void EventRecorder::flush() {
    for (EventLog& log : logs_) log.flush();
}

} // namespace shunt::bml::r2
