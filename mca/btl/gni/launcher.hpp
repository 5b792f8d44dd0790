// What ALPS, Slurm or PMIx tells a process. Settings that the user must correct throw Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "mca/btl/gni/names.hpp"

namespace shunt::gni {

// The job's right to use the network.
struct Credentials {
    std::uint32_t cookie = 0;
    std::uint8_t ptag = 0;
    std::uint32_t device = 0;
};

// Empty if the launcher gave none.
std::optional<Credentials> find_credentials();

struct Placement {
    Service service;
    bool first_on_node = true; // also where the launcher does not say: then the quickest rank is the first
};

struct PmixIdentity {
    std::string_view name_space; // empty without PMIx
    int rank = 0;
    int local_rank = 0;
};

// `launcher` is a value of btl_gni_launcher.
Placement find_placement(std::string_view launcher, const PmixIdentity& pmix);

} // namespace shunt::gni
