// Writing lines to a sink without waiting for it.
#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "mca/bml/r2/report/event_sinks.hpp"

namespace shunt::bml::r2 {

// A thread of its own does the writing, since the sink may lie beyond the very rail whose loss is being logged.
class EventLog {
public:
    using Warn = void (*)(std::string_view line);

    // A line that the log's thread writes whenever there has been no other for so long.
    struct Heartbeat {
        std::chrono::milliseconds interval;
        std::function<EventLine()> line;
    };

    // If the sink cannot be written, `warn` is told so once, from any thread, and later lines are still tried.
    // What stops one rank from opening it stops the host's others too, so only one of them has `warns_at_start`.
    EventLog(EventSink sink, Warn warn, bool warns_at_start, std::optional<Heartbeat> heartbeat = {});
    EventLog(const EventLog&) = delete;
    ~EventLog();

    // Never waits for the sink.
    void append(EventLine line);
    // Waits until all has been written, or for a few seconds. False if the sink has not answered by then.
    bool flush();

private:
    struct Queue;
    std::shared_ptr<Queue> queue_; // the thread may have to be left behind
    std::thread thread_;
};

} // namespace shunt::bml::r2
