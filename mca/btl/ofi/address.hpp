// A module's address, and which of a peer's it can reach.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "mca/btl/ofi/discovery.hpp"

namespace shunt::btl::ofi {

//  0          4        8
//  | protocol | domain | the name of the libfabric endpoint for messages, to the address's end |
struct Address {
    static constexpr std::size_t longest_name = SHUNT_BTL_MAX_ADDRESS - 8;

    Address(const Device& device, std::string endpoint_name);
    static std::optional<Address> parse(const shunt_btl_peer& peer);

    std::size_t write(void* out) const;

    std::uint32_t protocol = 0; // a hash of what both ends must have in common
    std::uint32_t domain = 0;   // a hash of its name
    std::string name;

private:
    Address() = default;
};

// As `reach` in btl.h.
std::uint32_t rate_reach(const Device& device, const Address& ours, const shunt_btl_peer& peer);

} // namespace shunt::btl::ofi
