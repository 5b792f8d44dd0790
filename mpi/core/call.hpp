// What the generated entry points are made of.
#pragma once

#include <type_traits>

#include "mpi/core/arguments.hpp"
#include "mpi/core/communicator.hpp"
#include "mpi/core/datatype.hpp"
#include "mpi/core/errhandler.hpp"
#include "mpi/core/payloads.hpp"
#include "mpi/core/request.hpp"
#include "runtime/progress/engine.hpp"

#define SHUNT_EXPORT [[gnu::visibility("default")]]
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator, not an expression
#define SHUNT_WEAK_ALIAS(name, target) \
    __attribute__((weak, alias(#target), visibility("default"))) decltype(target) name

namespace shunt::mpi {

// Lasts for one call of an MPI function, and holds the engine's lock.
//
// A profile closes the lock's shortcut, and is kept on the longer way. So the usual way has no test for it. Nor has an
// entry point that asks is_counted() straight away, since the compiler knows the answer on that way. For that
// the object must not reach memory, so every member that has a `this` is inlined.
class Call {
public:
    [[gnu::always_inline]] explicit Call(const char* name) {
        if (!engine.lock().enter_by_shortcut()) [[unlikely]] {
            is_counted_ = enter_without_shortcut(name);
        }
        latest = name;
    }
    [[gnu::always_inline]] ~Call() { leave(); }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    [[gnu::always_inline]] bool is_counted() const { return is_counted_; }

    // The function that any thread entered last.
    [[gnu::visibility("hidden")]] static const char* latest;

private:
    static void leave() {
        if (!engine.lock().leave_by_shortcut()) [[unlikely]] {
            leave_without_shortcut();
        }
    }
    static bool enter_without_shortcut(const char* name) noexcept;
    static void leave_without_shortcut() noexcept;

    bool is_counted_ = false;
};

// Begins or ends a stretch in which this thread's calls are a binding's own, and not the program's. No lock is needed.
void hide_calls(bool begins);

// Keeps the objects behind a converted argument alive until the call ends. Another thread may free their handles while
// the call waits, and so may a callback.
template <class Argument>
[[gnu::always_inline]] inline auto hold(const Argument& argument) {
    if constexpr (std::is_base_of_v<Object, Argument>)
        return Ref<const Argument>(argument);
    else if constexpr (std::is_same_v<Argument, Data>)
        return Ref<const Datatype>(argument.type);
    else
        return nullptr;
}

} // namespace shunt::mpi
