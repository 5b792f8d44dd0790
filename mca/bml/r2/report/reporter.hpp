// Tells the operator, and monitoring, what happens to the lanes.
#pragma once

#include <string>
#include <vector>

#include "mca/bml/events.hpp"
#include "mca/bml/r2/core/path.hpp"
#include "mca/bml/r2/report/event_recorder.hpp"
#include "mca/bml/r2/report/incidents.hpp"

namespace shunt::bml::r2 {

class Reporter {
public:
    Reporter(Job& job, const Settings& settings);

    // `replacement` is the lane that now carries the stream, if one does.
    void up(const Path& path);
    void unavailable(Path& path, const Path* replacement);
    // A loss is not new if the lane had yet to pass its probes after the last one.
    void lost(Path& path, const Path* replacement, bool is_new);
    void lost_spare(const Path& path, const Path& in_use);
    void suspected(Path& path, const Path& replacement);
    void demoted(Path& path, const Path* replacement);
    void restored(Path& path, bool was_lost);
    void ends_out_of_use(const Path& path);

    void closed_idle(int peer);
    void outage(int peer, const std::string& rails);
    void churn(int peer, const std::string& rails);
    void resumed(const Path& path, Nanos down_for);
    void unreachable(int peer, const std::string& cause);
    void unanswered(const Path& path, Nanos waited);

    Incidents& incidents() { return incidents_; }
    void heard_claim(std::string_view bytes);

    // The lines of bml_report.
    void report(const std::vector<const Path*>& paths);

    // "rank 3 on node7"
    std::string name_of(int peer);

private:
    std::string name_of(const Path& path) { return path.name + " to " + name_of(path.peer); }
    void say(Subject subject, int peer, const Path* path, std::string line,
             Claim::Knowledge knowledge = Claim::Knowledge::saw_it);
    void tell_tools(Event::Sort sort, int peer, const Path* path, const Path* replacement) const;

    Job& job_;
    const Settings& settings_;
    EventRecorder log_;
    Incidents incidents_;
};

} // namespace shunt::bml::r2
