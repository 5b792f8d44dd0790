// How a port ends connections.
//
// The control thread puts the queue pair in the error state. It then drains, or the receive buffers that it took would
// be lost, and is destroyed. Its send buffers go to other connections only when that has succeeded. Whoever closes says
// so in one datagram; if that is lost, the other side finds out when it next sends.
//
// The host waits for none of this, unless the device may be using its memory:
//   - The destination of a read is free when the read has completed, if only as flushed, or when the queue pair has
//     been destroyed. There is no other way to know that the device will not write there, so this wait has no limit.
//   - An exposed range is free when the queue pair has stopped. A hung adapter could at worst read it, so this wait
//     ends after btl_openib_command_timeout.
#include <thread>

#include "framework/util/assert.hpp"
#include "mca/btl/openib/port.hpp"

namespace shunt::openib {
namespace {

using State = Endpoint::State;

constexpr Nanos drain_limit = 100 * millisecond; // for drivers that do not say when a queue pair has drained
constexpr Nanos destroy_interval = 500 * millisecond;
constexpr Nanos long_wait = 5 * second;
constexpr std::chrono::microseconds pause{200};

} // namespace

bool Port::begin_close(Endpoint& endpoint) {
    by_peer_.erase({endpoint.peer().nonce, endpoint.remote().id});
    if (endpoint.queue_pair()) tell(endpoint, Datagram::Kind::close);
    if (!endpoint.queue_pair() || endpoint.remote().id == 0) { // nothing can have been posted, or have arrived
        forget_lane(endpoint);
        remove(endpoint);
        return true;
    }
    stop(endpoint);
    if (endpoint.withdraw_all()) endpoint.exposed_until = monotonic_now() + environment_.settings.command_timeout;
    if (uses_hosts_memory(endpoint)) return false;
    forget_lane(endpoint);
    return true;
}

void Port::close(Endpoint& endpoint) {
    if (!endpoint.is_closing() && begin_close(endpoint)) return;
    if (endpoint.last_read()) await_reads(endpoint);
    while (!endpoint.queue_pair()->has_tried_to_stop() && monotonic_now() < endpoint.exposed_until)
        std::this_thread::sleep_for(pause);
    forget_lane(endpoint);
}

void Port::stop(Endpoint& endpoint) {
    endpoint.enter(State::stopping);
    control_.post([pair = endpoint.queue_pair()] { return pair->stop(); },
                  [this, &endpoint](std::future<bool> has_stopped) {
                      const Nanos now = monotonic_now();
                      if (!has_stopped.get() || queues_->broken()) endpoint.has_drained = true;
                      endpoint.enter(State::draining);
                      endpoint.deadline = now + drain_limit;
                      if (endpoint.lane) note_news();
                      drain(endpoint, now);
                  });
}

bool Port::uses_hosts_memory(const Endpoint& endpoint) {
    return endpoint.last_read() ||
           (!endpoint.queue_pair()->has_tried_to_stop() && monotonic_now() < endpoint.exposed_until);
}

// For a host that cannot wait for the upcall.
void Port::await_reads(Endpoint& endpoint) {
    const std::shared_ptr<QueuePair>& pair = endpoint.queue_pair();
    Nanos warn_at = monotonic_now() + long_wait, destroy_at = never;
    for (; !queues_->has_finished(*endpoint.last_read()); std::this_thread::sleep_for(pause)) {
        const Nanos now = monotonic_now();
        if (now >= warn_at && control_.is_stuck_for(long_wait / 2)) {
            warn_at = never;
            environment_.log(0, name_ + " does not answer, and may still write to a receive buffer: waiting for it");
        }
        if (destroy_at == never && pair->has_tried_to_stop()) destroy_at = queues_->broken() ? now : now + drain_limit;
        if (now < destroy_at) continue;
        if (*control_.call([pair] { return pair->destroy(); }, never)) return;
        if (std::exchange(warn_at, never) != never)
            environment_.log(0, name_ + " refuses to stop, and may still write to a receive buffer: waiting for it");
        destroy_at = monotonic_now() + destroy_interval;
    }
}

void Port::drain(Endpoint& endpoint, Nanos now) {
    if (!std::exchange(endpoint.has_drained, false) && now < endpoint.deadline) return;
    poll_until_empty();
    endpoint.enter(State::destroying);
    control_.post([pair = endpoint.queue_pair()] { return pair->destroy(); },
                  [this, &endpoint](std::future<bool> is_destroyed) {
                      if (!is_destroyed.get()) {
                          environment_.log(1, name_ + " cannot destroy a queue pair, and keeps its buffers");
                          endpoint.enter(State::draining);
                          endpoint.deadline = monotonic_now() + destroy_interval;
                          return;
                      }
                      poll_until_empty(); // its number may be given out again
                      if (endpoint.lane) report_closed(endpoint);
                      remove(endpoint);
                  });
}

void Port::forget_lane(Endpoint& endpoint) {
    if (std::exchange(endpoint.lane, nullptr)) --lane_count_;
}

void Port::report_closed(Endpoint& endpoint) {
    shunt_btl_lane* lane = endpoint.lane;
    forget_lane(endpoint);
    environment_.host.closed(lane);
}

void Port::remove(Endpoint& endpoint) {
    SHUNT_ASSERT(!endpoint.lane);
    const auto listed = by_queue_pair_.find(endpoint.local().queue_pair);
    if (listed != by_queue_pair_.end() && listed->second == &endpoint) by_queue_pair_.erase(listed);
    if (endpoint.is_attached()) --attached_count_;
    last_found_ = nullptr;
    endpoints_.erase(std::uint64_t{endpoint.local().id});
}

} // namespace shunt::openib
