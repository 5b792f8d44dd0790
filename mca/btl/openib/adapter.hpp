// An opened device, as seen from one of its ports. Each port opens its own, so that it can start afresh alone.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "mca/btl/openib/address.hpp"
#include "mca/btl/openib/settings.hpp"
#include "mca/btl/openib/verbs.hpp"

namespace shunt::openib {

// The host's InfiniBand and RoCE devices, by name, in order.
std::vector<std::string> device_names();
// Throws VerbsError.
int port_count(const std::string& device);

// A port's present standing on its fabric.
struct Link {
    Location location;
    std::uint8_t gid_index = 0;
    std::uint8_t mtu = IBV_MTU_256;
    std::uint16_t partition_index = 0;
    std::uint32_t max_message = 0;

    bool operator==(const Link&) const = default;
};

// Its functions throw VerbsError, unless they say otherwise.
class Adapter {
public:
    Adapter(const std::string& device, int port, const Settings& settings);

    int port() const { return port_; }
    const ibv_device_attr& limits() const { return limits_; }
    ibv_pd* domain() const { return domain_.get(); }

    // Both are non-blocking.
    int event_fd() const { return context_->async_fd; }
    int completion_fd() const { return channel_->fd; }

    ibv_port_attr query_port() const;
    // Throws std::runtime_error, with the reason, if the port cannot carry traffic at present; an Error if a parameter
    // is to blame.
    Link link_of(const ibv_port_attr& port) const;

    // The way from `link` to a peer's port.
    ibv_ah_attr path(const Link& link, const Location& to) const;

    Owned<ibv_cq> create_completion_queue(std::uint32_t entries) const;
    // Makes completion_fd() unreadable again. Queues that had asked to be notified must ask anew.
    bool consume_notifications() const;

    // Null, with errno set, if the memory cannot be pinned.
    Owned<ibv_mr> pin(const void* data, std::size_t length, unsigned access) const;

    // Passes each asynchronous event, already acknowledged, to `handle`.
    template <class Handler>
    void take_events(Handler handle) const {
        for (ibv_async_event event{}; ibv_get_async_event(context_.get(), &event) == 0;) {
            ibv_ack_async_event(&event);
            handle(event);
        }
        // When the driver lets go of a device, reading fails for good.
        if (errno != EAGAIN && errno != EINTR) handle(ibv_async_event{.event_type = IBV_EVENT_DEVICE_FATAL});
    }

private:
    std::uint16_t partition_index(const ibv_port_attr& port) const;

    const Settings& settings_;
    int port_;
    ibv_device_attr limits_{};
    Owned<ibv_context> context_;
    Owned<ibv_pd> domain_;
    Owned<ibv_comp_channel> channel_;
};

// Equal buffers in memory of their own, registered once, and left out of a forked child.
class PinnedBuffers {
public:
    PinnedBuffers(const Adapter& adapter, std::size_t count, std::size_t size);

    std::byte* at(std::size_t index) const { return memory_.get() + index * size_; }
    std::size_t size() const { return size_; }
    std::uint32_t key() const { return region_->lkey; }

private:
    struct Unmap {
        std::size_t length;
        void operator()(std::byte* memory) const;
    };

    std::size_t size_;
    std::unique_ptr<std::byte, Unmap> memory_;
    Owned<ibv_mr> region_;
};

} // namespace shunt::openib
