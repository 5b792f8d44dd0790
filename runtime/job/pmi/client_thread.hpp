#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "framework/util/clock.hpp"
#include "runtime/job/pmi/client.hpp"

namespace shunt::pmi {

// PMI has no call that does not wait, so a thread of its own makes the calls, one after another. In between it sleeps
// on the socket, and so notices when the launcher dies. Any thread may call it.
class ClientThread {
public:
    using Task = std::function<void(Client&)>;
    // Called on the thread, if the launcher is gone or a task has thrown. It runs no task after that.
    using OnFailure = std::function<void(const std::string& cause)>;

    // Throws Error.
    ClientThread(Client& client, OnFailure on_failure);
    // Drops the tasks that have not begun, and waits for no answer.
    ~ClientThread();

    // Tasks run in the order in which they fall due.
    void post(Task task, Nanos delay = 0);

    // What the question throws, the future throws.
    template <class Question>
    auto ask(Question question) {
        using Asked = std::packaged_task<std::invoke_result_t<Question, Client&>(Client&)>;
        const auto asked = std::make_shared<Asked>(std::move(question));
        auto answer = asked->get_future();
        post([asked](Client& client) { (*asked)(client); });
        return answer;
    }

    // When the running task began, or `never`.
    Nanos busy_since() const { return busy_since_; }

private:
    void run();
    // Empty once the thread is to stop.
    Task await_task();

    Client& client_;
    OnFailure on_failure_;
    Descriptor wakeup_;
    std::mutex mutex_;
    std::multimap<Nanos, Task> tasks_; // by when they are due
    std::atomic<bool> stopping_ = false;
    std::atomic<Nanos> busy_since_ = never;
    std::thread thread_;
};

} // namespace shunt::pmi
