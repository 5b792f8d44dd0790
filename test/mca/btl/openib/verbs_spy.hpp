// Stands between the BTL and libibverbs. It counts what passes, gives Soft-RoCE the limits of real devices, and causes
// the faults that Soft-RoCE cannot have.
//
// It is steered by files in the folder $VERBS_SPY, so that a script can strike a running job:
//   DEVICE.model     holds the name of one of the models in verbs_spy.cpp, which the device is from its next opening on
//   DEVICE.fatal     the device dies: its queue pairs stop, it raises IBV_EVENT_DEVICE_FATAL, and its contexts refuse
//                    work for good. It cannot be opened again until the file is removed
//   DEVICE.hung      it takes requests but does nothing, shows no completions, and every command blocks. Removing the
//                    file stands for the driver's reset: the commands return, and the device has a fatal error
//   DEVICE.overrun   its completion queue is cut to one entry, so that the kernel itself overruns it
//   DEVICE.cut       half of the next long RDMA read arrives, then the file is run as a script, and then the other
//                    half is asked for. It strikes once, in one process
// Each fault is announced on standard error, in a line that starts with "spy:".
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

namespace shunt::test {

struct VerbsSpy {
    using Counter = std::atomic<long>;

    // Alive now.
    Counter queue_pairs, registrations, pinned_bytes;
    // So far. Commands are the verbs that real adapters leave to their firmware.
    Counter queue_pairs_made, registrations_made, routes_made, port_queries;
    Counter commands_on_main_thread, commands_refused;
    // Posted so far on reliable connections.
    Counter sends, inline_sends, signalled_sends, probes, doorbells;
    Counter receives, calls_posting_receives;

    // Datagrams are counted from 0; those whose bit is set here are lost.
    std::atomic<unsigned long> lost_datagrams;
    Counter datagrams;
    std::atomic<ibv_qp*> newest_datagram_pair;

    std::atomic<bool> holds_routes;   // making one blocks, as it does for a dead neighbour
    std::atomic<bool> holds_commands; // they block, while packets flow as before
    std::atomic<bool> fails_teardown; // stopping or destroying a queue pair times out, and so does deregistering
    std::atomic<bool> hides_completions;
    std::atomic<bool> hides_port_events;
};

extern VerbsSpy spy;

} // namespace shunt::test
