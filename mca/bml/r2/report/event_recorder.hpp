// Composes the lines of the event log, and hands them to the file and to syslog.
#pragma once

#include <list>

#include "mca/bml/r2/core/path.hpp"
#include "mca/bml/r2/report/event_log.hpp"

namespace shunt::bml::r2 {

class EventRecorder {
public:
    struct Details {
        std::string_view cause = {};
        const Path* replacement = nullptr;
        const char* evidence = nullptr;
        bool is_idle_spare = false;
    };

    EventRecorder(Job& job, const Settings& settings);
    EventRecorder(const EventRecorder&) = delete;
    // Records that this rank has finished, which tells it from one that was killed.
    ~EventRecorder();

    void record(std::string_view event, int peer, const Path* path, const Details& details);
    void flush();

private:
    Job& job_;
    std::list<EventLog> logs_; // each has its own thread, so that one which hangs does not hold up the other
    std::string job_fields_;
};

} // namespace shunt::bml::r2
