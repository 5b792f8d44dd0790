// When a spawned process ends before MPI_Init, Open MPI's launchers either end every job or say nothing. So under them
// each spawned process runs as the child of a guard, which turns such an end into an error of the parent's call.
#pragma once

namespace shunt {

// shunt_run is the guard when it is given this option.
constexpr char guard_option[] = "--spawned";

// Forks, and returns only in the child. After release_guard(), the guard ends as the child does. Before that, it kills
// the child if the spawning process closes its port. And however the child ends, the guard then publishes the reason
// for LauncherServices::why_spawn_failed(), and exits with 0. Throws Error.
void continue_under_guard();

// Ends this process as its child ended, by the same signal or with the same status.
[[noreturn]] void end_as(int wait_status);

// Both are for the child, and for its descendants. It is released once its whole job has called MPI_Init.
bool is_under_guard();
void release_guard();

} // namespace shunt
