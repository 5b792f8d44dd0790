// The thread that runs a port's control verbs: those that create, modify, query and destroy. On real adapters each is
// a command to the firmware, which takes milliseconds on a busy host and a minute on a hung adapter. The thread that
// holds the engine only posts and polls, which never waits for the device.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <type_traits>

#include "framework/util/clock.hpp"
#include "framework/util/descriptor.hpp"

namespace shunt::openib {

// Jobs run one at a time, in order. The thread starts with the first. Only share() and discard() are for any thread.
class ControlThread {
public:
    // Throws VerbsError.
    ControlThread();
    ControlThread(const ControlThread&) = delete;
    ControlThread& operator=(const ControlThread&) = delete;
    ~ControlThread() { finish(); }

    // Runs `work` on the thread. Later, run_continuations() passes `then` a future with its result or its exception.
    template <class Work, class Then>
    void post(Work work, Then then) {
        auto task = package(std::move(work));
        enqueue({[task] { (*task)(); }, [task, then = std::move(then)] { then(task->get_future()); }});
    }

    // Runs `work` on the thread and waits for it, but gives up after `patience`. Gives up at once while the thread is
    // known to be that far behind. Throws what `work` throws.
    template <class Work>
    std::optional<std::invoke_result_t<Work>> call(Work work, Nanos patience) {
        if (patience != never && (is_behind_ || is_stuck_for(patience))) return std::nullopt;
        auto task = package(std::move(work));
        auto result = task->get_future();
        enqueue({[task] { (*task)(); }, nullptr});
        // In steps, so that time for which the whole process was stopped does not count.
        for (Nanos waited = 0; waited < patience; waited += wait_step)
            if (result.wait_for(std::chrono::nanoseconds(wait_step)) == std::future_status::ready) return result.get();
        is_behind_ = true;
        enqueue({[this] { is_behind_ = false; }, nullptr});
        return std::nullopt;
    }

    // Destroys the object on the thread.
    template <class T>
    void discard(std::unique_ptr<T> object) {
        enqueue({[raw = object.release()] { delete raw; }, nullptr});
    }

    // Makes an object that is destroyed on the thread, whoever is the last to let go of it.
    template <class T, class... Arguments>
    std::shared_ptr<T> share(Arguments&&... arguments) {
        return {new T(std::forward<Arguments>(arguments)...), [this](T* raw) { discard(std::unique_ptr<T>(raw)); }};
    }

    // Readable while has_continuations().
    int wait_fd() const { return wake_.get(); }
    bool has_continuations() const { return has_continuations_.load(std::memory_order_relaxed); }
    // Returns how many there were.
    int run_continuations();

    // Whether the present job has been running for that long.
    bool is_stuck_for(Nanos span) const;

    // Waits for all jobs, and drops their continuations. Later jobs run at once, on the caller's thread.
    void finish();

private:
    static constexpr Nanos wait_step = 10 * millisecond;

    struct Job {
        std::function<void()> work, then;
    };

    template <class Work>
    static auto package(Work work) {
        return std::make_shared<std::packaged_task<std::invoke_result_t<Work>()>>(std::move(work));
    }

    void enqueue(Job job);
    bool start();
    void serve();
    void run(Job job);

    Descriptor wake_;
    std::mutex mutex_; // guards the members down to thread_
    std::condition_variable has_jobs_;
    std::deque<Job> jobs_;
    std::deque<std::function<void()>> continuations_;
    bool is_finishing_ = false, has_ended_ = false;
    std::thread thread_;
    std::atomic<bool> has_continuations_ = false;
    std::atomic<bool> is_behind_ = false; // it has yet to get past a call that was given up
    std::atomic<Nanos> busy_since_ = never;
};

} // namespace shunt::openib
