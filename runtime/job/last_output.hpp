// A launcher that hears of an abort may drop the output that it has not read, and that would include the reason.
// Each of these waits for a few seconds at most.
#pragma once

namespace shunt {

// Until the other end has read what is in a pipe (FIONREAD) or a socket (SIOCOUTQ).
void await_reader(int descriptor, unsigned long request);

// The same for standard output and error, where those are pipes.
void await_readers_of_output();

// If a starter relays this process's output, until the launcher has read all that was written so far.
void await_starter();

} // namespace shunt
