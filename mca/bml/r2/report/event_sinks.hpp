// Where the lines of the event log can go.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/job/job.hpp"

namespace shunt::bml::r2 {

struct EventLine {
    int priority; // syslog's
    std::string text;
};

struct EventSink {
    std::string name, remedy; // for warnings
    // May block for ever. Returns 0 or an errno value. The first call has no lines, and only opens the sink.
    std::function<int(const std::vector<EventLine>&)> write;
    std::chrono::seconds longest_flush;
};

// A file that every rank may share, perhaps over NFS. The pattern's %h, %r, %j and %% are replaced, and any other %
// stands for itself. Nobody can make a pattern's folders in advance, so they are made as they are needed.
EventSink file_sink(std::string_view pattern, const Identity& identity);

EventSink syslog_sink();

} // namespace shunt::bml::r2
