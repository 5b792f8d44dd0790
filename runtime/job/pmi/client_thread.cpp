#include "runtime/job/pmi/client_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <cerrno>

#include "framework/util/signals_blocked.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::pmi {

ClientThread::ClientThread(Client& client, OnFailure on_failure)
    : client_(client), on_failure_(std::move(on_failure)), wakeup_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
    if (!wakeup_)
        throw Error(Status::no_resources, "cannot create an eventfd: " + error_text(errno) + "; raise ulimit -n");
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { run(); });
}

ClientThread::~ClientThread() {
    stopping_ = true;
    eventfd_write(wakeup_.get(), 1);
    client_.stop_reading();
    thread_.join();
}

void ClientThread::post(Task task, Nanos delay) {
    const std::lock_guard lock(mutex_);
    tasks_.emplace(monotonic_now() + delay, std::move(task));
    eventfd_write(wakeup_.get(), 1);
}

void ClientThread::run() {
    try {
        while (const Task task = await_task()) {
            busy_since_ = monotonic_now();
            task(client_);
            busy_since_ = never;
        }
    } catch (const std::exception& error) {
        if (!stopping_) on_failure_(error.what());
    }
}

ClientThread::Task ClientThread::await_task() {
    while (!stopping_) {
        int milliseconds = -1;
        if (const std::lock_guard lock(mutex_); !tasks_.empty()) {
            const Nanos wait = tasks_.begin()->first - monotonic_now();
            if (wait <= 0) return std::move(tasks_.extract(tasks_.begin()).mapped());
            milliseconds = static_cast<int>(wait / millisecond) + 1;
        }
        pollfd watched[] = {{wakeup_.get(), POLLIN, 0}, {client_.descriptor(), POLLIN, 0}};
        poll(watched, std::size(watched), milliseconds);
        eventfd_t count = 0;
        eventfd_read(wakeup_.get(), &count);
        if (watched[1].revents != 0) client_.reject_input();
    }
    return {};
}

} // namespace shunt::pmi
