// The openib BTL's parameters, and what else all of its ports have in common.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/util/clock.hpp"
#include "mca/btl/base/registration_cache.hpp"
#include "mca/btl/btl.h"
#include "mca/btl/openib/side_channel.hpp"

namespace shunt::openib {

std::span<const shunt_parameter> parameters();

// The items of btl_openib_if_include or btl_openib_if_exclude: "mlx5_0" or "mlx5_0:1".
class PortList {
public:
    // Throws Error if an item has neither form.
    PortList(const std::string& parameter, const std::string& text);

    bool empty() const { return items_.empty(); }
    // Port 0 asks whether the device is named as a whole.
    bool contains(const std::string& device, int port) const;
    bool mentions(const std::string& device) const;

private:
    struct Item {
        std::string device;
        int port; // 0 for every port
    };
    std::vector<Item> items_;
};

struct Settings {
    // Throws Error.
    explicit Settings(const shunt_btl_host& host);

    bool selects(const std::string& device, int port) const;
    // If not, the device need not even be opened.
    bool selects_any_of(const std::string& device) const;

    PortList included, excluded;
    std::uint32_t exclusivity, eager_limit, max_send_size, max_inline, min_rdma_size;
    std::uint32_t receive_buffers, send_buffers, credits;
    std::uint8_t ack_timeout, retry_count, service_level, traffic_class;
    std::uint16_t partition_key; // 0 to choose
    int gid_index;               // -1 to choose
    Nanos connect_timeout, command_timeout, idle_time;
    bool has_side_channel;
    std::optional<std::size_t> registration_cache_size;
};

// How many bytes this process may pin, if there is a limit. Raises the soft limit as far as the hard one first.
std::optional<std::uint64_t> memlock_limit();

class Environment {
public:
    explicit Environment(const shunt_btl_host& btl_host) : host(btl_host), settings(btl_host) {}

    void log(int level, const std::string& text) const { host.log(&host, level, text.c_str()); }

    // For what every rank of this host would say alike.
    void warn_for_host(const std::string& text) const { log(host.local_rank == 0 ? 0 : 1, text); }

    // The end of a sentence about memory that could not be pinned: the limit and how to raise it. Empty with no limit.
    std::string memlock_advice() const;
    // Speaks at most once, and only if there is a limit to blame.
    void warn_of_memlock(const std::string& consequence);

    const shunt_btl_host& host;
    const Settings settings;
    std::optional<std::uint64_t> memlock;
    std::uint64_t buffer_budget = UINT64_MAX;            // the bytes that one port's eager buffers should stay within
    std::optional<btl::RegistrationCache> registrations; // from when the limit is known
    std::optional<SideChannel> side_channel;
    std::uint32_t top_speed = 0; // of any port so far, in Mbit/s

private:
    bool warned_of_memlock_ = false;
};

} // namespace shunt::openib
