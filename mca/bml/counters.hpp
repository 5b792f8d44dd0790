#pragma once

#include <cstdint>
#include <string>

namespace shunt::bml {

// Totals over all peers for one device, such as "tcp:eth0".
struct DeviceCounters {
    std::string name;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t failovers = 0; // lanes lost
    std::uint64_t failbacks = 0; // lanes regained
};

} // namespace shunt::bml
