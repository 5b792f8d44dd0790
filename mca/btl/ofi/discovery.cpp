#include "mca/btl/ofi/discovery.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "framework/util/signals_blocked.hpp"

namespace shunt::btl::ofi {
namespace {

// Between openib's and tcp's, for a provider that was taken only because `btl` names this BTL.
constexpr std::uint32_t fallback_exclusivity = 512;

constexpr const char* no_hardware =
    "this host has no Slingshot, EFA or Omni-Path device. To use another provider of libfabric, name it in "
    "btl_ofi_provider_include";

bool contains(const std::vector<std::string>& names, std::string_view name) {
    return std::ranges::find(names, name) != names.end();
}

// Slingshot's devices have a class of their own, and the others are among the RDMA devices.
bool has_hardware(const Provider& provider) {
    namespace fs = std::filesystem;
    if (provider.driver.empty()) return false;
    std::error_code error;
    if (provider.driver == "cxi") return fs::directory_iterator("/sys/class/cxi", error) != fs::directory_iterator();
    for (const fs::directory_entry& device : fs::directory_iterator("/sys/class/infiniband", error)) {
        if (fs::read_symlink(device.path() / "device/driver", error).filename() == provider.driver) return true;
    }
    return false;
}

bool is_named_in_btl(const shunt_btl_host& host) {
    const std::string_view list = trim(host.parameter_text(&host, "btl"));
    return !list.starts_with('^') && contains(split_list(list), "ofi");
}

// The modes are all those that this BTL honours. Tagged messages are the path that every provider is tuned for.
Info make_hints(const std::string& provider, std::uint64_t capabilities) {
    Info hints(library().dupinfo(nullptr));
    if (!hints) throw std::bad_alloc();
    hints->caps = FI_TAGGED | FI_SEND | FI_RECV | capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    // Up to libfabric 2.0, opx completes a read only with this flag.
    hints->tx_attr->op_flags = FI_COMPLETION;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
    hints->fabric_attr->prov_name = strdup(provider.c_str());
    return hints;
}

// With remote reads if it has them.
Info query(const std::string& provider) {
    const SignalsBlocked for_the_providers_threads;
    const std::uint32_t version =
        std::min<std::uint32_t>(library().version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
    for (const std::uint64_t capabilities : {std::uint64_t{FI_RMA | FI_READ | FI_REMOTE_READ}, std::uint64_t{0}}) {
        fi_info* list = nullptr;
        if (library().getinfo(version, nullptr, nullptr, 0, make_hints(provider, capabilities).get(), &list) == 0)
            return Info(list);
    }
    return nullptr;
}

std::optional<Interface> interface_of(const fi_info& info) {
    const bool is_ip =
        info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN || info.addr_format == FI_SOCKADDR_IN6;
    if (!is_ip || !info.src_addr) return {};
    const auto address = SocketAddress::parse({static_cast<const char*>(info.src_addr), info.src_addrlen});
    return address ? Interface::with(*address) : std::nullopt;
}

std::string interface_name(const Device& device) {
    return device.interface ? device.interface->name : "";
}

// Among the addresses of one domain, the lowest is taken.
int rank_of_address(const Device& device) {
    if (!device.interface) return 2;
    return device.interface->address.is_link_local() ? 3 : device.interface->address.is_v4() ? 0 : 1;
}

// The length of the list if the device is not in it.
std::size_t position_in(const std::vector<std::string>& names, const Device& device) {
    const auto is_its = [&](const std::string& name) {
        return name == device.name || name == device.hardware || name == interface_name(device);
    };
    return std::ranges::find_if(names, is_its) - names.begin();
}

bool is_named_in(const std::vector<std::string>& names, const Device& device) {
    return position_in(names, device) < names.size();
}

} // namespace

bool job_is_on_one_host(const shunt_btl_host& host) {
    return host.local_size == host.job_size && !SHUNT_BTL_HOST_HAS(&host, meets_other_hosts);
}

const char* why_unused_by_default() {
    return std::ranges::any_of(known_providers, has_hardware) ? nullptr : no_hardware;
}

Discovery::Discovery(const Settings& settings) : settings_(settings), wanted_(settings.providers.included) {
    was_asked_for_ = !wanted_.empty() || !settings.interfaces.included.empty() || is_named_in_btl(settings.host);
    if (!wanted_.empty()) return;
    for (const Provider& provider : known_providers) {
        const bool is_present = has_hardware(provider);
        if (!is_present && (!was_asked_for_ || !provider.driver.empty())) continue;
        const std::string name(provider.name);
        if (contains(settings.providers.excluded, name))
            skip(name, "it is in btl_ofi_provider_exclude");
        else
            (is_present ? wanted_ : fallbacks_).push_back(name);
    }
    if (wanted_.empty() && fallbacks_.empty())
        throw Error(Status::failed, skipped_.empty() ? no_hardware : join(skipped_, "; "));
}

void Discovery::skip(const std::string& device, const std::string& reason) {
    skipped_.push_back(device + ": " + reason);
    describe(settings_.host, device, SHUNT_BTL_SKIPPED, reason);
    settings_.log(1, "left out " + skipped_.back());
}

std::vector<Device> Discovery::find_devices() {
    std::vector<Device> devices;
    std::uint32_t exclusivity = settings_.exclusivity;
    for (const std::string& provider : wanted_) {
        add_provider(provider, exclusivity, devices);
        if (exclusivity > 0) --exclusivity;
    }
    for (const std::string& provider : fallbacks_) {
        if (devices.empty()) add_provider(provider, std::min(settings_.exclusivity, fallback_exclusivity), devices);
    }
    if (!devices.empty()) warn_of_unknown_interfaces();
    return devices;
}

void Discovery::add_provider(const std::string& name, std::uint32_t exclusivity, std::vector<Device>& devices) {
    std::vector<Device> domains = list_domains(name);
    std::erase_if(domains, [&](const Device& device) {
        const Filter& filter = settings_.interfaces;
        const bool is_chosen =
            filter.included.empty() ? !is_named_in(filter.excluded, device) : is_named_in(filter.included, device);
        names_seen_.insert(names_seen_.end(), {device.name, device.hardware, interface_name(device)});
        if (is_chosen) return false;
        skip(device.name, filter.included.empty() ? "it is in btl_ofi_if_exclude" : "it is not in btl_ofi_if_include");
        return true;
    });
    // Among rails of one speed, the first carries the short messages.
    std::ranges::stable_sort(domains, {}, [&](const Device& device) {
        return std::pair(position_in(settings_.interfaces.included, device), device.name);
    });
    const bool has_loopback = std::ranges::any_of(domains, &Device::is_loopback);
    const bool has_others = !std::ranges::all_of(domains, &Device::is_loopback);
    for (Device& device : domains) {
        const std::string reason = reason_to_skip(device, has_loopback, has_others);
        if (const auto twin = std::ranges::find(devices, device.name, &Device::name); twin != devices.end())
            device.name += "/" + (twin->exclusivity == exclusivity ? interface_name(device) : name);
        device.exclusivity = exclusivity;
        if (reason.empty())
            devices.push_back(std::move(device));
        else
            skip(device.name, reason);
    }
}

// libfabric lists a domain once for each address, protocol and utility provider, best first.
std::vector<Device> Discovery::list_domains(const std::string& provider) {
    const Info list = query(provider);
    if (!list) {
        const std::uint32_t version = library().version();
        skip(provider, format("libfabric %u.%u lacks this provider, or finds no device for it that has reliable "
                              "datagrams ('fi_info -l' lists the providers, and FI_LOG_LEVEL=info says more)",
                              FI_MAJOR(version), FI_MINOR(version)));
    }
    std::vector<Device> domains;
    for (const fi_info* info = list.get(); info; info = info->next) {
        const std::string name = info->domain_attr->name ? info->domain_attr->name : provider;
        if (std::strcmp(info->fabric_attr->prov_name, list->fabric_attr->prov_name) != 0 || name.ends_with("-xrc"))
            continue;
        const bool has_nic = info->nic && info->nic->device_attr && info->nic->device_attr->name;
        Device device{Info(library().dupinfo(info)), provider_named(info->fabric_attr->prov_name), name,
                      has_nic ? info->nic->device_attr->name : name, interface_of(*info)};
        if (!device.info) throw std::bad_alloc();
        const auto same = std::ranges::find_if(domains, [&](const Device& other) {
            return other.name == name &&
                   (!other.interface || !device.interface || other.interface->name == device.interface->name);
        });
        if (same == domains.end())
            domains.push_back(std::move(device));
        else if (rank_of_address(device) < rank_of_address(*same))
            *same = std::move(device);
    }
    return domains;
}

// Empty if there is none.
std::string Discovery::reason_to_skip(const Device& device, bool has_loopback, bool has_others) {
    if (device.interface && device.interface->address.is_link_local()) return "it has only a link-local IP address";
    if (!settings_.interfaces.included.empty()) return {};
    if (was_asked_for_ && !has_loopback && SHUNT_BTL_HOST_HAS(&settings_.host, meets_other_hosts))
        return "it has been open since the job began";
    // A job on one host has no reason to listen to the network.
    if (has_loopback && job_is_on_one_host(settings_.host)) {
        keeps_to_this_host_ |= has_others;
        return device.is_loopback() ? "" : "the job is on one host, so the loopback interface serves";
    }
    return device.is_loopback() ? "it leads to no other host" : "";
}

// Not an error, since hosts may differ. But a misspelt rail would otherwise be missed only on the day it is needed.
void Discovery::warn_of_unknown_interfaces() const {
    for (const std::string& name : settings_.interfaces.included) {
        if (!contains(names_seen_, name))
            settings_.warn_for_host("btl_ofi_if_include names " + name +
                                    ", which is no domain that fi_info lists here");
    }
}

} // namespace shunt::btl::ofi
