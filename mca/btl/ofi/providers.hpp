// What libfabric's manual and source say of each provider, and `fi_info` does not.
#pragma once

#include <string_view>

namespace shunt::btl::ofi {

// How a rank that has nothing to do learns of the provider's work.
enum class Wakeup {
    polling,               // it has no descriptor, or one that only its own blocking calls serve
    descriptor,            // FI_WAIT_FD and fi_trywait
    descriptor_and_polling // the same, but it has timers or races that do not show there
};

struct Provider {
    std::string_view name;
    // The kernel's driver, for a fabric that no other BTL drives and that is therefore taken by default.
    std::string_view driver = {};
    Wakeup wakeup = Wakeup::polling;
    bool has_end_to_end_crc = false;
    bool runs_over_tcp = false;
    // It reports the failure of its own packets to an endpoint's event queue, and aborts the process if there is none.
    bool needs_event_queue = false;
};

// Best first.
inline constexpr Provider known_providers[] = {
    {.name = "cxi", .driver = "cxi", .wakeup = Wakeup::descriptor_and_polling},
    {.name = "efa", .driver = "efa", .wakeup = Wakeup::descriptor_and_polling, .needs_event_queue = true},
    {.name = "opx", .driver = "hfi1", .has_end_to_end_crc = true},
    {.name = "verbs", .wakeup = Wakeup::descriptor, .has_end_to_end_crc = true},
    {.name = "psm3"},
    {.name = "tcp", .wakeup = Wakeup::descriptor, .runs_over_tcp = true},
    {.name = "net", .wakeup = Wakeup::descriptor, .runs_over_tcp = true},
};

// "verbs" of "verbs;ofi_rxm", which is that provider under a utility provider.
constexpr std::string_view core_of(std::string_view name) {
    return name.substr(0, name.find(';'));
}

constexpr Provider provider_named(std::string_view name) {
    for (const Provider& provider : known_providers) {
        if (provider.name == core_of(name)) return provider;
    }
    return {};
}

} // namespace shunt::btl::ofi
