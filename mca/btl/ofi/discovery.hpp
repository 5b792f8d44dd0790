// Which providers and domains to use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mca/btl/ofi/fabric.hpp"
#include "mca/btl/ofi/ip.hpp"
#include "mca/btl/ofi/providers.hpp"
#include "mca/btl/ofi/settings.hpp"

namespace shunt::btl::ofi {

struct Device {
    // Whether the provider keeps a connection to each peer behind its datagrams.
    bool hides_connections() const { return provider.runs_over_tcp || info->ep_attr->protocol == FI_PROTO_RXM; }
    // Up to libfabric 1.17, tcp runs under ofi_rxm, which can be told to send long messages as a socket would.
    bool raises_eager_limit() const {
        return provider.runs_over_tcp && info->ep_attr->protocol == FI_PROTO_RXM &&
               library().version() < FI_VERSION(1, 18);
    }
    // Up to libfabric 1.17, tcp and net free a read twice if its endpoint closes when part of the data has come.
    bool has_remote_reads() const {
        constexpr std::uint64_t needed = FI_RMA | FI_READ | FI_REMOTE_READ;
        return (info->caps & needed) == needed && !(provider.runs_over_tcp && library().version() < FI_VERSION(1, 18));
    }
    bool is_loopback() const { return interface && interface->is_loopback; }

    Info info;
    Provider provider;
    std::string name;     // the domain's, unless two would have the same
    std::string hardware; // as the kernel calls it
    std::optional<Interface> interface;
    std::uint32_t exclusivity = 0;
};

class Discovery {
public:
    // Looks only at the parameters and at sysfs. Throws Error if there is no reason to load libfabric.
    explicit Discovery(const Settings& settings);

    // Whether the user named this BTL, a provider or a domain.
    bool was_asked_for() const { return was_asked_for_; }
    // Loads libfabric. Throws Error.
    std::vector<Device> find_devices();
    // Whether devices that lead to other hosts were passed over, since the job is on this one.
    bool keeps_to_this_host() const { return keeps_to_this_host_; }

    void skip(const std::string& device, const std::string& reason);
    // Each as "DEVICE: REASON".
    const std::vector<std::string>& skipped() const { return skipped_; }

private:
    void add_provider(const std::string& name, std::uint32_t exclusivity, std::vector<Device>& devices);
    std::vector<Device> list_domains(const std::string& provider);
    std::string reason_to_skip(const Device& device, bool has_loopback, bool has_others);
    void warn_of_unknown_interfaces() const;

    const Settings& settings_;
    std::vector<std::string> wanted_;    // providers that are all used
    std::vector<std::string> fallbacks_; // without one of those, the first of these that has a domain is
    bool was_asked_for_ = false;
    bool keeps_to_this_host_ = false;
    std::vector<std::string> skipped_;
    std::vector<std::string> names_seen_;
};

bool job_is_on_one_host(const shunt_btl_host& host);

// For shunt_info: why the BTL is not used here unless it is asked for, or null.
const char* why_unused_by_default();

} // namespace shunt::btl::ofi
