#include "mca/btl/openib/control_thread.hpp"

#include <sys/eventfd.h>

#include <system_error>

#include "framework/util/signals_blocked.hpp"
#include "mca/btl/openib/verbs.hpp"

namespace shunt::openib {

ControlThread::ControlThread() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!wake_) check(errno, "create an event descriptor");
}

void ControlThread::enqueue(Job job) {
    std::unique_lock lock(mutex_);
    if (!start()) {
        lock.unlock();
        return run(std::move(job));
    }
    jobs_.push_back(std::move(job));
    lock.unlock();
    has_jobs_.notify_one();
}

// False if there is no thread to be had, in which case it is better to wait for the device than to fail.
bool ControlThread::start() {
    if (has_ended_) return false;
    if (is_finishing_ || thread_.joinable()) return true;
    try {
        const SignalsBlocked blocked;
        thread_ = std::thread(&ControlThread::serve, this);
        return true;
    } catch (const std::system_error&) {
        return false;
    }
}

void ControlThread::serve() {
    for (std::unique_lock lock(mutex_);; lock.lock()) {
        has_jobs_.wait(lock, [this] { return !jobs_.empty() || is_finishing_; });
        if (jobs_.empty()) {
            has_ended_ = true;
            return;
        }
        Job job = std::move(jobs_.front());
        jobs_.pop_front();
        lock.unlock();
        busy_since_ = monotonic_now();
        run(std::move(job));
        busy_since_ = never;
    }
}

// Whatever a job holds may enqueue another as it is destroyed, so that never happens under the mutex.
void ControlThread::run(Job job) {
    job.work();
    job.work = nullptr;
    if (!job.then) return;
    const std::lock_guard lock(mutex_);
    continuations_.push_back(std::exchange(job.then, nullptr));
    if (!has_continuations_.exchange(true)) eventfd_write(wake_.get(), 1);
}

int ControlThread::run_continuations() {
    if (!has_continuations()) return 0;
    std::deque<std::function<void()>> due;
    {
        const std::lock_guard lock(mutex_);
        due.swap(continuations_);
        has_continuations_ = false;
        eventfd_t count = 0;
        eventfd_read(wake_.get(), &count);
    }
    for (const std::function<void()>& then : due) then();
    return static_cast<int>(due.size());
}

bool ControlThread::is_stuck_for(Nanos span) const {
    const Nanos since = busy_since_;
    return since != never && monotonic_now() - since > span;
}

void ControlThread::finish() {
    {
        const std::lock_guard lock(mutex_);
        is_finishing_ = true;
        if (!thread_.joinable()) has_ended_ = true;
    }
    has_jobs_.notify_one();
    if (thread_.joinable()) thread_.join();
    continuations_.clear();
}

} // namespace shunt::openib
