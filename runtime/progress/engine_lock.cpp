#include "runtime/progress/engine_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>
#include <utility>

#include "framework/util/assert.hpp"

namespace shunt {
namespace {

bool membarrier(int command) {
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

thread_local unsigned mutex_depth = 0;

} // namespace

void EngineLock::adopt(void (*wake)()) {
    SHUNT_ASSERT(held());
    if (starter_) return;
    wake_ = wake;
    starter_ = this_thread();
    if (!membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) return;
    depth_ = std::exchange(mutex_depth, 0);
    owner_ = this_thread();
    if (!is_shortcut_closed()) shortcut_ = this_thread();
    mutex_.unlock();
}

void EngineLock::disown() {
    shortcut_ = nullptr;
    owner_ = nullptr;
}

void EngineLock::close_shortcut() {
    SHUNT_ASSERT(held());
    shortcut_closed_ = true;
    shortcut_ = nullptr;
}

bool EngineLock::held() const {
    return is_owner() ? depth_.load(std::memory_order_relaxed) != 0 : mutex_depth != 0;
}

unsigned EngineLock::leave_all() {
    const unsigned depth = is_owner() ? depth_.load(std::memory_order_relaxed) : mutex_depth;
    for (unsigned i = 0; i < depth; ++i) leave();
    return depth;
}

void EngineLock::reenter(unsigned depth) {
    for (unsigned i = 0; i < depth; ++i) enter();
}

unsigned EngineLock::leave_to_sleep(bool watches) {
    SHUNT_ASSERT(is_shared() && held() && !(watches && has_watcher_));
    was_used_ = false;
    const bool wakes = std::exchange(has_watcher_, watches);
    if (is_owner()) return leave_all(); // nobody else has been inside yet
    const unsigned depth = std::exchange(mutex_depth, 0);
    mutex_.unlock();
    if (wakes) wake_();
    return depth;
}

void EngineLock::return_from_sleep(unsigned depth, bool watched) {
    reenter(depth);
    if (watched) has_watcher_ = false;
}

// The claimant is inside, or is about to see our depth and back off. Either way it then unlocks the mutex.
void EngineLock::answer_claim() {
    lock_mutex();
    if (!is_shared()) return mutex_.unlock();
    mutex_depth = depth_.exchange(0);
    disown();
}

void EngineLock::enter_with_mutex() {
    if (mutex_depth++ != 0) return;
    share_if_newcomer();
    lock_mutex();
    share_if_newcomer(); // MPI may have been started while we waited
    if (owner_.load(std::memory_order_relaxed)) end_bias();
}

void EngineLock::leave_with_mutex() {
    SHUNT_ASSERT(mutex_depth != 0);
    if (--mutex_depth != 0) return;
    was_used_ = true;
    const bool wakes = std::exchange(has_watcher_, false);
    mutex_.unlock();
    if (wakes) wake_();
}

void EngineLock::lock_mutex() {
    if (mutex_.try_lock()) return;
    ++waiting_;
    mutex_.lock();
    --waiting_;
}

void EngineLock::share_if_newcomer() {
    if (is_shared()) return;
    const void* starter = starter_;
    if (!starter || starter == this_thread()) return;
    shared_ = true;
    wake_();
}

// True if the owner is outside. After the barrier, either we see its depth or it sees our claim.
bool EngineLock::claim() {
    claimed_.store(true, std::memory_order_relaxed);
    return membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && depth_.load(std::memory_order_acquire) == 0;
}

// An owner that is inside gives the bias up itself, as it next enters: a wait leaves and enters again when it sees that
// another thread is waiting. The claim is never withdrawn, since the owner may be between its test and its store.
void EngineLock::end_bias() {
    ++waiting_;
    while (owner_.load(std::memory_order_relaxed) && !claim()) {
        mutex_.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(50));
        mutex_.lock();
    }
    disown();
    --waiting_;
}

bool EngineLock::try_enter_as_progress_thread() {
    if (depth_.load(std::memory_order_relaxed) != 0 || !mutex_.try_lock()) return false;
    if (!owner_.load(std::memory_order_relaxed) || claim()) {
        mutex_depth = 1;
        return true;
    }
    if (!is_shared()) claimed_.store(false, std::memory_order_release);
    mutex_.unlock();
    return false;
}

// Once the claim is withdrawn the owner may be inside, so what goes with the mutex must not be touched after that.
void EngineLock::leave_as_progress_thread() {
    if (is_shared()) return leave_with_mutex();
    mutex_depth = 0;
    claimed_.store(false, std::memory_order_release);
    mutex_.unlock();
}

} // namespace shunt
