#include "mca/bml/r2/report/event_log.hpp"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "framework/util/signals_blocked.hpp"
#include "framework/util/text.hpp"

namespace shunt::bml::r2 {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_backlog = 1 << 16; // lines

} // namespace

struct EventLog::Queue {
    EventSink sink;
    Warn warn;
    std::optional<Heartbeat> heartbeat;
    bool has_warned = false;

    std::mutex mutex;
    std::condition_variable changed;
    std::vector<EventLine> lines;
    bool is_writing = true;
    bool is_closed = false;
    bool has_timed_out = false;

    void write(const std::vector<EventLine>& batch, bool warns) {
        const int error = sink.write(batch);
        if (error == 0 || std::exchange(has_warned, true) || !warns) return;
        warn("cannot write to " + sink.name + ": " + error_text(error) + ". The job goes on without it. " +
             sink.remedy);
    }

    void run(bool warns_at_start) {
        write({}, warns_at_start);
        const auto has_work = [this] { return is_closed || !lines.empty(); };
        std::unique_lock lock(mutex);
        for (;;) {
            is_writing = false;
            changed.notify_all();
            if (!heartbeat)
                changed.wait(lock, has_work);
            else if (!changed.wait_for(lock, heartbeat->interval, has_work))
                lines.push_back(heartbeat->line());
            if (lines.empty()) return;
            is_writing = true;
            const std::vector<EventLine> batch = std::exchange(lines, {});
            lock.unlock();
            write(batch, true);
            lock.lock();
        }
    }
};

EventLog::EventLog(EventSink sink, Warn warn, bool warns_at_start, std::optional<Heartbeat> heartbeat)
    : queue_(std::make_shared<Queue>()) {
    queue_->sink = std::move(sink);
    queue_->warn = warn;
    queue_->heartbeat = std::move(heartbeat);
    const SignalsBlocked blocked;
    try {
        thread_ = std::thread([queue = queue_, warns_at_start] { queue->run(warns_at_start); });
    } catch (const std::system_error& failure) {
        warn(format("cannot start the thread that writes %s: %s. The job goes on without it", queue_->sink.name.c_str(),
                    failure.what()));
    }
}

EventLog::~EventLog() {
    if (!thread_.joinable()) return;
    const bool is_written = flush();
    {
        const std::lock_guard lock(queue_->mutex);
        queue_->is_closed = true;
        queue_->changed.notify_all();
    }
    if (is_written) {
        thread_.join();
        return;
    }
    queue_->warn(queue_->sink.name + " does not answer, so its last lines are lost");
    thread_.detach();
}

void EventLog::append(EventLine line) {
    const std::lock_guard lock(queue_->mutex);
    if (!thread_.joinable() || queue_->lines.size() > longest_backlog) return;
    queue_->lines.push_back(std::move(line));
    queue_->changed.notify_all();
}

bool EventLog::flush() {
    std::unique_lock lock(queue_->mutex);
    const auto is_written = [this] { return !thread_.joinable() || (queue_->lines.empty() && !queue_->is_writing); };
    queue_->has_timed_out =
        !queue_->changed.wait_for(lock, queue_->has_timed_out ? 0s : queue_->sink.longest_flush, is_written);
    return !queue_->has_timed_out;
}

} // namespace shunt::bml::r2
