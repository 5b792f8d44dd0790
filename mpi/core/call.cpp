#include "mpi/core/call.hpp"

#include "mpi/core/report/profile.hpp"

namespace shunt::mpi {

constinit const char* Call::latest = "";

bool Call::enter_without_shortcut(const char* name) noexcept {
    EngineLock& lock = engine.lock();
    if (!lock.is_shortcut_closed()) {
        lock.enter();
        return false;
    }
    const Nanos since = monotonic_now(); // waiting for the lock is part of the call
    lock.enter();
    return Profile::running && Profile::running->enter(name, since);
}

void Call::leave_without_shortcut() noexcept {
    if (Profile::running) Profile::running->leave();
    engine.lock().leave();
}

void hide_calls(bool begins) {
    if (!engine.lock().is_shortcut_closed()) return;
    const Engine::Guard guard;
    if (!Profile::running) return;
    if (begins)
        Profile::running->begin_hiding();
    else
        Profile::running->end_hiding();
}

} // namespace shunt::mpi
