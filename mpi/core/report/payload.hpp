#pragma once

#include <cstdint>

namespace shunt::mpi {

// How much data one call moves.
struct Payload {
    static constexpr int no_traffic = -1;
    bool exists() const { return traffic != no_traffic; }

    std::uint64_t bytes = 0;
    int traffic = no_traffic; // else a Traffic
};

} // namespace shunt::mpi
