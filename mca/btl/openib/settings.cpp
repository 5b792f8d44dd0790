#include "mca/btl/openib/settings.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <utility>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::openib {
namespace {

constexpr auto integer = SHUNT_PARAMETER_INTEGER;

constexpr shunt_parameter declared[] = {
    {"btl_openib_if_include", SHUNT_PARAMETER_TEXT, "", "Use only these, each as DEVICE or DEVICE:PORT"},
    {"btl_openib_if_exclude", SHUNT_PARAMETER_TEXT, "", "Use all but these, each as DEVICE or DEVICE:PORT"},
    {"btl_openib_exclusivity", integer, "1024", "Lanes of lower exclusivity stand by while one of these works", 0,
     UINT32_MAX},
    {"btl_openib_eager_limit", integer, "32k", "Longer messages wait for their receive", 0, 1 << 30},
    {"btl_openib_min_rdma_size", integer, "64k",
     "Shorter ranges are copied through the eager buffers, which spares both sides a registration", 0, 1 << 30},
    {"btl_openib_registration_cache_size", integer, "-1",
     "The most of the program's memory that stays registered between transfers; -1 suits the host, and 0 keeps none",
     -1, INT64_MAX},
    {"btl_openib_max_send_size", integer, "16k", "The payload of one eager buffer", SHUNT_BTL_MIN_PAYLOAD, 1 << 20},
    {"btl_openib_max_inline_data", integer, "220",
     "Fragments up to this size are written into the work request, if the device allows it", 0, 1024},
    {"btl_openib_receive_buffers", integer, "512",
     "The most eager buffers for receiving, per port, shared by all peers", 16, 1 << 16},
    {"btl_openib_send_buffers", integer, "128", "The most eager buffers for sending, per port, shared by all peers", 8,
     1 << 16},
    {"btl_openib_credits", integer, "64", "The most fragments that one peer may have on their way here", 4, 4096},
    {"btl_openib_ib_timeout", integer, "15", "One try waits 4.096 us * 2^N for the peer's adapter to acknowledge", 1,
     31},
    {"btl_openib_ib_retry_count", integer, "6",
     "Tries after the first before a lane fails. Soft-RoCE takes 7 as for ever", 0, 7},
    {"btl_openib_connect_timeout", SHUNT_PARAMETER_SECONDS, "2",
     "How long a peer may take to answer a connection request"},
    {"btl_openib_command_timeout", SHUNT_PARAMETER_SECONDS, "0.5",
     "How long traffic waits for the adapter to register memory, before that range is copied"},
    {"btl_openib_idle_time", SHUNT_PARAMETER_SECONDS, "2",
     "Eager buffers and credits that go unused for this long are given up; 0 keeps them"},
    {"btl_openib_side_channel", SHUNT_PARAMETER_BOOLEAN, "true",
     "Open a UDP socket, by which two ports find each other again after both have changed their address"},
    {"btl_openib_gid_index", integer, "-1",
     "The entry of the GID table to use; -1 prefers RoCE v2 on IPv4, then on IPv6", -1, 255},
    {"btl_openib_pkey", integer, "0",
     "The InfiniBand partition; 0 takes the first in the port's table, or if that is a limited membership, a full one",
     0, 0xffff},
    {"btl_openib_ib_service_level", integer, "0", "The service level, which on RoCE is the VLAN priority", 0, 15},
    {"btl_openib_traffic_class", integer, "0", "The traffic class on RoCE: four times the DSCP, plus the ECN bits", 0,
     255},
};

PortList port_list(const shunt_btl_host& host, const char* parameter) {
    return {parameter, host.parameter_text(&host, parameter)};
}

bool exempt_from_memlock() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3]{};
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

} // namespace

std::span<const shunt_parameter> parameters() {
    return declared;
}

PortList::PortList(const std::string& parameter, const std::string& text) {
    for (const std::string& item : split_list(text)) {
        const std::size_t colon = item.find(':');
        int port = 0;
        if (colon != std::string::npos) {
            const char* end = item.data() + item.size();
            const char* parsed = std::from_chars(item.data() + colon + 1, end, port).ptr;
            if (colon == 0 || parsed != end || port < 1 || port > 255)
                throw Error(Status::bad_input, format("%s holds '%s': write DEVICE or DEVICE:PORT, such as mlx5_0:1",
                                                      parameter.c_str(), item.c_str()));
        }
        items_.push_back({item.substr(0, colon), port});
    }
}

bool PortList::contains(const std::string& device, int port) const {
    return std::any_of(items_.begin(), items_.end(), [&](const Item& item) {
        return item.device == device && (item.port == 0 || item.port == port);
    });
}

bool PortList::mentions(const std::string& device) const {
    return std::any_of(items_.begin(), items_.end(), [&](const Item& item) { return item.device == device; });
}

Settings::Settings(const shunt_btl_host& host)
    : included(port_list(host, "btl_openib_if_include")), excluded(port_list(host, "btl_openib_if_exclude")) {
    if (!included.empty() && !excluded.empty())
        throw Error(Status::bad_input, "btl_openib_if_include and btl_openib_if_exclude are both set: keep one");

    const auto number = [&](const char* name) { return host.parameter_number(&host, name); };
    exclusivity = number("btl_openib_exclusivity");
    eager_limit = number("btl_openib_eager_limit");
    max_send_size = number("btl_openib_max_send_size");
    min_rdma_size = number("btl_openib_min_rdma_size");
    max_inline = number("btl_openib_max_inline_data");
    receive_buffers = number("btl_openib_receive_buffers");
    send_buffers = number("btl_openib_send_buffers");
    credits = number("btl_openib_credits");
    ack_timeout = number("btl_openib_ib_timeout");
    retry_count = number("btl_openib_ib_retry_count");
    service_level = number("btl_openib_ib_service_level");
    traffic_class = number("btl_openib_traffic_class");
    partition_key = number("btl_openib_pkey");
    gid_index = number("btl_openib_gid_index");
    connect_timeout = number("btl_openib_connect_timeout");
    command_timeout = number("btl_openib_command_timeout");
    idle_time = number("btl_openib_idle_time");
    if (const std::int64_t size = number("btl_openib_registration_cache_size"); size >= 0)
        registration_cache_size = size;
    has_side_channel = number("btl_openib_side_channel") != 0;
}

bool Settings::selects(const std::string& device, int port) const {
    return included.empty() ? !excluded.contains(device, port) : included.contains(device, port);
}

bool Settings::selects_any_of(const std::string& device) const {
    return included.empty() ? !excluded.contains(device, 0) : included.mentions(device);
}

std::optional<std::uint64_t> memlock_limit() {
    rlimit limit{};
    if (exempt_from_memlock() || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return std::nullopt;
    if (const rlimit raised{limit.rlim_max, limit.rlim_max}; setrlimit(RLIMIT_MEMLOCK, &raised) == 0) limit = raised;
    if (limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
    return limit.rlim_cur;
}

std::string Environment::memlock_advice() const {
    if (!memlock) return {};
    return format("; this process may lock only %" PRIu64 " KiB: set 'ulimit -l unlimited' where the ranks start",
                  *memlock / 1024);
}

void Environment::warn_of_memlock(const std::string& consequence) {
    if (memlock && !std::exchange(warned_of_memlock_, true)) log(0, consequence + memlock_advice());
}

} // namespace shunt::openib
