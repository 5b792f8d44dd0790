// The parts of the engine that exist between start() and stop(), and that its header has no need to show.
#pragma once

#include <map>
#include <vector>

#include "framework/util/descriptor.hpp"
#include "runtime/progress/doorbell_socket.hpp"
#include "runtime/progress/engine.hpp"
#include "runtime/progress/idle_policy.hpp"
#include "runtime/progress/progress_thread.hpp"
#include "runtime/progress/waiters.hpp"

namespace shunt {

constexpr unsigned rounds_between_housekeeping = 256;

struct Engine::Running {
    Running(Engine& served, Descriptor eventfd, const Settings& settings)
        : wakeup(std::move(eventfd)),
          idle_policy(settings.oversubscribed, settings.ranks_per_core),
          progress_thread(served, waiters, settings.ranks_per_core) {}

    Waiters waiters;
    Descriptor wakeup;
    std::atomic<bool> was_woken = false;
    IdlePolicy idle_policy; // while there is one application thread
    std::vector<pollfd> descriptors;
    std::multimap<Nanos, std::function<void()>> timers;
    DoorbellSocket doorbells;
    IntrusiveList<Watch, &Watch::watch_link> watches;
    std::vector<Task*> posted; // guarded by the mutex of wake()
    ProgressThread progress_thread;
};

struct Engine::LongWait {
    Nanos limit;
    std::function<void()> report;
};

} // namespace shunt
