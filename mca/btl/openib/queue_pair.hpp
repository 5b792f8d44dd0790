// A reliable queue pair. All that it does are control verbs, so only the control thread calls it, except as noted.
#pragma once

#include <atomic>

#include "mca/btl/openib/shared_queues.hpp"

namespace shunt::openib {

class QueuePair {
public:
    struct Capacity {
        std::uint32_t depth = 0, inline_bytes = 0;
    };

    static Capacity wanted(const Settings& settings);

    // These two throw VerbsError.
    explicit QueuePair(std::shared_ptr<const SharedQueues> queues);
    void connect(const Link& link, const Terminal& local, const Address& peer, const Terminal& remote);

    // Puts it in the error state, in which the device flushes its requests. False if the device refuses.
    bool stop();
    // False if the device refuses, and so may still use the buffers. It may be called again.
    bool destroy();

    // For any thread. The handle is valid until destroy().
    ibv_qp* handle() const { return handle_; }
    Capacity granted() const { return granted_; }
    bool has_tried_to_stop() const { return has_tried_to_stop_; }

private:
    void enter_state(ibv_qp_state state, ibv_qp_attr& attributes, int mask);

    std::shared_ptr<const SharedQueues> queues_;
    Owned<ibv_qp> pair_;
    ibv_qp* handle_ = nullptr;
    Capacity granted_;
    std::atomic<bool> has_tried_to_stop_ = false;
};

} // namespace shunt::openib
