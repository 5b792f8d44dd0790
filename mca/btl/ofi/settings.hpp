// The ofi BTL's parameters.
#pragma once

#include <string>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/text.hpp"
#include "mca/btl/adapter.hpp"
#include "mca/btl/ofi/wire.hpp"

namespace shunt::btl::ofi {

constexpr std::uint32_t largest_send_size = 1 << 20;

inline constexpr shunt_parameter parameters[] = {
    {"btl_ofi_provider_include", SHUNT_PARAMETER_TEXT, "",
     "Use only these providers of libfabric, best first. By default: cxi, efa or opx, where the host has their "
     "hardware"},
    {"btl_ofi_provider_exclude", SHUNT_PARAMETER_TEXT, "", "Never use these providers"},
    {"btl_ofi_if_include", SHUNT_PARAMETER_TEXT, "", "Use only these domains, devices or network interfaces"},
    {"btl_ofi_if_exclude", SHUNT_PARAMETER_TEXT, "", "Use all but these domains, devices or network interfaces"},
    {"btl_ofi_exclusivity", SHUNT_PARAMETER_INTEGER, "1100",
     "Lanes of lower exclusivity stand by while one of these works", 0, UINT32_MAX},
    {"btl_ofi_eager_limit", SHUNT_PARAMETER_INTEGER, "64k", "Longer messages wait for their receive", 0, 1 << 24},
    {"btl_ofi_min_rdma_size", SHUNT_PARAMETER_INTEGER, "64k",
     "Shorter ranges are copied through the eager buffers, and longer ones are read remotely", 0, 1 << 30},
    {"btl_ofi_max_send_size", SHUNT_PARAMETER_INTEGER, "0",
     "The payload of one eager buffer, at least 2k; 0 suits it to the provider", 0, largest_send_size},
    {"btl_ofi_receive_buffers", SHUNT_PARAMETER_INTEGER, "0",
     "Eager buffers for receiving, per domain, shared by all peers; 0 for 2 MiB of them", 0, 1 << 16},
    {"btl_ofi_credits", SHUNT_PARAMETER_INTEGER, "64", "The most fragments that one peer may have on their way here",
     least_window, largest_window},
    {"btl_ofi_use_wait_fd", SHUNT_PARAMETER_BOOLEAN, "true",
     "Let an idle rank sleep on the provider's descriptor. Without, it wakes every millisecond, and messages may be a "
     "little quicker"},
    {"btl_ofi_connect_timeout", SHUNT_PARAMETER_SECONDS, "4",
     "How long a peer may take to answer a connection request"},
};

// A pair of parameters, NAME_include and NAME_exclude.
struct Filter {
    // Throws Error.
    Filter(const shunt_btl_host& host, const std::string& name)
        : included(split_list(host.parameter_text(&host, (name + "_include").c_str()))),
          excluded(split_list(host.parameter_text(&host, (name + "_exclude").c_str()))) {
        if (!included.empty() && !excluded.empty())
            throw Error(Status::bad_input, name + "_include and " + name + "_exclude are both set: keep one");
    }

    std::vector<std::string> included, excluded;
};

struct Settings {
    // Throws Error.
    explicit Settings(const shunt_btl_host& owner)
        : host(owner),
          providers(host, "btl_ofi_provider"),
          interfaces(host, "btl_ofi_if"),
          exclusivity(small_parameter(host, "btl_ofi_exclusivity")),
          eager_limit(small_parameter(host, "btl_ofi_eager_limit")),
          min_rdma_size(small_parameter(host, "btl_ofi_min_rdma_size")),
          max_send_size(small_parameter(host, "btl_ofi_max_send_size")),
          receive_buffers(small_parameter(host, "btl_ofi_receive_buffers")),
          credits(small_parameter(host, "btl_ofi_credits")),
          uses_wait_fd(small_parameter(host, "btl_ofi_use_wait_fd") != 0),
          connect_timeout(host.parameter_number(&host, "btl_ofi_connect_timeout")) {
        if (max_send_size != 0 && max_send_size < SHUNT_BTL_MIN_PAYLOAD)
            throw Error(Status::bad_input, format("btl_ofi_max_send_size is %u: give 0, or 2k or more", max_send_size));
    }

    void log(int level, const std::string& text) const { host.log(&host, level, text.c_str()); }
    // For what every rank of this host would say alike.
    void warn_for_host(const std::string& text) const { log(host.local_rank == 0 ? 0 : 1, text); }

    const shunt_btl_host& host;
    Filter providers, interfaces;
    std::uint32_t exclusivity, eager_limit, min_rdma_size, max_send_size, receive_buffers, credits;
    bool uses_wait_fd;
    Nanos connect_timeout;
};

} // namespace shunt::btl::ofi
