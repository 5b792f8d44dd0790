// An opened device, as seen from one of its ports. Each port opens its own, so that it can start afresh alone.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "mca/btl/openib/address.hpp"
#include "mca/btl/openib/control_thread.hpp"
#include "mca/btl/openib/settings.hpp"
#include "mca/btl/openib/verbs.hpp"

namespace shunt::openib {

// The host's RDMA devices by name, each with the reason why it cannot be used, or "" for InfiniBand and RoCE.
std::map<std::string, std::string> list_devices();

struct PortCount {
    int physical, all; // the rest are the representors of an embedded switch
};
// Throws VerbsError.
PortCount count_ports(const std::string& device);

// A port's present standing on its fabric.
struct Link {
    Location location;
    std::uint8_t gid_index = 0;
    std::uint8_t mtu = IBV_MTU_256;
    Partition partition;
    std::uint32_t max_message = 0;

    bool operator==(const Link&) const = default;
};

// An asynchronous event. The object that it names may be destroyed at any time, so this holds only what identifies it.
struct Event {
    ibv_event_type type = IBV_EVENT_DEVICE_FATAL;
    int port = 0;
    std::uint32_t queue_pair = 0;
    const void* queue = nullptr; // a completion queue or a shared receive queue
};

// Registered memory of the host's. The last holder has the control thread deregister it.
using Registration = std::shared_ptr<ibv_mr>;

// Its functions throw VerbsError, unless they say otherwise. Whatever is made from it shares in owning it.
class Adapter : public std::enable_shared_from_this<Adapter> {
public:
    Adapter(const std::string& device, int port, const Settings& settings, ControlThread& control);

    int port() const { return port_; }
    const Settings& settings() const { return settings_; }
    ControlThread& control() const { return control_; }
    const ibv_device_attr& limits() const { return limits_; }
    // How many RDMA reads one queue pair answers at a time.
    std::uint8_t reads_served() const;
    ibv_pd* domain() const { return domain_.get(); }
    // The name of the kernel's driver.
    std::string driver() const;

    // Both are non-blocking.
    int event_fd() const { return context_->async_fd; }
    int completion_fd() const { return channel_->fd; }
    // Makes completion_fd() unreadable again. Queues that had asked to be notified must ask anew.
    bool consume_notifications() const;
    // Each has been acknowledged.
    std::vector<Event> take_events() const;

    // The way from `link` to a peer's port.
    ibv_ah_attr path(const Link& link, const Location& to) const;

    // The rest are control verbs.
    ibv_port_attr query_port() const;
    // Throws std::runtime_error, with the reason, if the port cannot carry traffic at present; an Error if a parameter
    // is to blame.
    Link link_of(const ibv_port_attr& port) const;
    Owned<ibv_cq> create_completion_queue(std::uint32_t entries) const;
    Registration pin(const void* data, std::size_t length, unsigned access) const;

private:
    Partition partition_of(const ibv_port_attr& port) const;

    const Settings& settings_;
    ControlThread& control_;
    int port_;
    ibv_device_attr limits_{};
    Owned<ibv_context> context_;
    Owned<ibv_pd> domain_;
    Owned<ibv_comp_channel> channel_;
};

// Equal buffers in memory of their own, registered once, and left out of a forked child. Made and destroyed on the
// control thread.
class PinnedBuffers {
public:
    PinnedBuffers(std::shared_ptr<const Adapter> adapter, std::size_t count, std::size_t size);
    PinnedBuffers(const PinnedBuffers&) = delete;
    PinnedBuffers& operator=(const PinnedBuffers&) = delete;
    ~PinnedBuffers();

    std::byte* at(std::size_t index) const { return memory_.get() + index * size_; }
    bool holds(const std::byte* buffer) const { return buffer >= at(0) && buffer < at(count_); }
    std::size_t count() const { return count_; }
    std::size_t size() const { return size_; }
    std::uint32_t key() const { return region_->lkey; }

private:
    struct Unmap {
        std::size_t length;
        void operator()(std::byte* memory) const;
    };

    std::shared_ptr<const Adapter> adapter_;
    std::size_t count_, size_;
    std::unique_ptr<std::byte, Unmap> memory_;
    ibv_mr* region_;
};

} // namespace shunt::openib
