#include "runtime/progress/engine.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <mutex>

#include "framework/util/assert.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/progress/running.hpp"

namespace shunt {
namespace {

// The thread that calls wake() or post() may still be in it when the wait has ended and the engine stops.
std::mutex wakeup_mutex;

Descriptor make_wakeup() {
    Descriptor wakeup(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (!wakeup)
        throw Error(Status::no_resources, "cannot create an eventfd: " + error_text(errno) + "; raise ulimit -n");
    return wakeup;
}

// For a counter that changes only under the lock.
void increment(std::atomic<unsigned>& counter) {
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

} // namespace

constinit Engine engine;

void Engine::start(Driver& driver, const Settings& settings) {
    lock_.adopt([] { engine.wake(); });
    SHUNT_ASSERT(!running_);
    settings_ = settings;
    driver_ = &driver;
    running_ = new Running(*this, make_wakeup(), settings);
}

void Engine::stop() {
    SHUNT_ASSERT(held());
    if (running_) running_->progress_thread.stop();
    {
        const std::lock_guard hold(wakeup_mutex);
        delete std::exchange(running_, nullptr);
    }
    chores_ = 0;
    tasks_ = background_tasks_ = {};
    delete std::exchange(long_wait_, nullptr);
    driver_ = nullptr;
    flush_wanted_ = flush_timer_set_ = background_watched_ = progress_thread_parked_ = false;
}

void Engine::schedule(Task& task) {
    SHUNT_ASSERT(held());
    if (std::exchange(task.scheduled, true)) return;
    task.scheduled_in_round = task_round_;
    (task.on_any_thread ? background_tasks_ : tasks_).push_back(task);
    note_chore(has_tasks);
    if (task.on_any_thread) note_activity();
}

void Engine::post(Task& task) {
    const std::lock_guard hold(wakeup_mutex);
    if (!running_) return;
    running_->posted.push_back(&task);
    chores_ |= has_posted_tasks;
    eventfd_write(running_->wakeup.get(), 1);
    running_->progress_thread.alarm(0);
}

void Engine::watch(Watch& watch) {
    SHUNT_ASSERT(held());
    if (std::exchange(watch.watched, true)) return;
    running_->watches.push_back(watch);
    running_->doorbells.add(watch.listener);
    note_chore(has_watches);
    note_activity();
}

void Engine::unwatch(Watch& watch) {
    SHUNT_ASSERT(held());
    if (!running_) return;
    if (std::exchange(watch.scheduled, false)) (watch.on_any_thread ? background_tasks_ : tasks_).remove(watch);
    if (!std::exchange(watch.watched, false)) return;
    running_->watches.remove(watch);
    running_->doorbells.remove(watch.listener);
}

Engine::Listening::Listening(Doorbell& doorbell) : listener_{&doorbell, {}} {
    engine.running_->doorbells.add(listener_);
}

Engine::Listening::~Listening() {
    engine.running_->doorbells.remove(listener_);
}

void Doorbell::wake_owner() {
    SHUNT_ASSERT(engine.held());
    engine.running_->doorbells.wake_owner_of(*this);
}

Engine::BackgroundWork::BackgroundWork() {
    SHUNT_ASSERT(engine.held());
    increment(engine.background_begun_);
    if (engine.background_watched_.load(std::memory_order_relaxed) || !engine.running_) return;
    engine.background_watched_.store(true, std::memory_order_relaxed);
    engine.running_->progress_thread.alarm(ProgressThread::flush_delay);
}

Engine::BackgroundWork::~BackgroundWork() {
    increment(engine.background_ended_);
}

void Engine::note_chore(Chore chore) {
    if (!has_chore(chore)) chores_ |= chore;
}

int Engine::do_chores() {
    int events = do_background_chores();
    if (!tasks_.empty()) events += run_tasks(tasks_);
    if (has_chore(has_tasks) && tasks_.empty() && background_tasks_.empty()) chores_ &= ~has_tasks;
    return has_chore(has_threads) ? events + running_->waiters.release_satisfied() : events;
}

// The chores that the progress thread may do.
int Engine::do_background_chores() {
    if (has_chore(has_posted_tasks)) schedule_posted_tasks();
    if (has_chore(has_watches)) schedule_ready_watches();
    return background_tasks_.empty() ? 0 : run_tasks(background_tasks_);
}

void Engine::schedule_posted_tasks() {
    const std::lock_guard hold(wakeup_mutex);
    chores_ &= ~has_posted_tasks;
    for (Task* task : running_->posted) schedule(*task);
    running_->posted.clear();
}

void Engine::schedule_ready_watches() {
    if (running_->watches.empty()) chores_ &= ~has_watches;
    for (Watch& watch : running_->watches) {
        if (!watch.ready()) continue;
        unwatch(watch);
        schedule(watch);
    }
}

// Tasks that these schedule wait for the next round, so that one which polls cannot hold up the rest.
int Engine::run_tasks(Tasks& tasks) {
    const std::uint64_t round = ++task_round_;
    while (!tasks.empty() && tasks.front()->scheduled_in_round < round) {
        Task& task = *tasks.pop_front();
        task.scheduled = false;
        task.run();
    }
    return 1;
}

void Engine::call_at(Nanos when, std::function<void()> action) {
    SHUNT_ASSERT(held());
    running_->timers.emplace(when, std::move(action));
    note_activity();
}

void Engine::on_long_wait(Nanos limit, std::function<void()> report) {
    delete std::exchange(long_wait_, new LongWait{limit, std::move(report)});
}

void Engine::wake() {
    const std::lock_guard hold(wakeup_mutex);
    if (!running_) return;
    running_->was_woken = true;
    eventfd_write(running_->wakeup.get(), 1);
}

void Engine::flush() {
    flush_wanted_.store(false, std::memory_order_relaxed);
    increment(flushes_);
    driver_->flush();
}

void Engine::set_flush_timer() {
    flush_timer_set_.store(true, std::memory_order_relaxed);
    if (running_) running_->progress_thread.alarm(ProgressThread::flush_delay);
}

// A delay keeps the progress thread's waking out of the way of the message that unparked it.
void Engine::unpark_progress_thread() {
    progress_thread_parked_ = false;
    running_->progress_thread.alarm(ProgressThread::flush_delay);
}

void Engine::run_housekeeping_now() {
    run_housekeeping(monotonic_now());
}

void Engine::run_housekeeping(Nanos now) {
    rounds_until_housekeeping_ = rounds_between_housekeeping;
    housekeeping_ran_.store(true, std::memory_order_relaxed);
    run_timers(now);
}

void Engine::run_timers(Nanos now) {
    driver_->housekeeping(now);
    for (auto& timers = running_->timers; !timers.empty() && timers.begin()->first <= now;)
        timers.extract(timers.begin()).mapped()();
}

// Returns the longest safe sleep.
Nanos Engine::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    const Nanos for_doorbells = running_->doorbells.prepare_to_sleep(descriptors);
    const Nanos sleep = std::min(for_doorbells, driver_->prepare_to_sleep(descriptors));
    if (!background_tasks_.empty() || has_chore(has_posted_tasks)) return 0;
    const auto& timers = running_->timers;
    return timers.empty() ? sleep : std::min(sleep, std::max<Nanos>(0, timers.begin()->first - monotonic_now()));
}

unsigned Engine::leave_for_a_while() {
    if (running_) running_->waiters.hand_over();
    return lock_.leave_all();
}

void Engine::woke() {
    running_->doorbells.woke();
    driver_->woke();
}

} // namespace shunt
