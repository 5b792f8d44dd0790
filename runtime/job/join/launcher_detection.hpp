// Which launcher started this process. Launchers run inside each other's jobs, and pass each other's variables on.
#pragma once

#include <cstdint>

namespace shunt {

enum class LauncherInterface : std::uint8_t { none, pmix, pmi };

LauncherInterface offered_interface();
// The same, for a process that is about to join. Throws Error if it is one of several processes of a launcher that
// offers neither interface.
LauncherInterface detect_launcher();

// A program that a rank starts with system() inherits the rank's variables, but is not the rank. After this call,
// detect_launcher() finds no launcher in this process's descendants, unless they are started by a new one.
void claim_rank();
// By this process, or by an ancestor.
bool is_rank_claimed();

} // namespace shunt
