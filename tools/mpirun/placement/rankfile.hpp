// Files with a line such as "rank 0=a slot=1:0-2" for each rank.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/mpirun/options/options.hpp"

namespace shunt::launch {

// Some cores of the host, or of each of some packages. An empty list, written *, stands for all.
struct SlotGroup {
    std::optional<std::vector<int>> packages;
    std::vector<int> units;
};

// From "1-2", "1:0-2", "0:*" or "0:0,1;1:0". Empty if it is no such list.
std::vector<SlotGroup> parse_slots(const std::string& text);

// Sets options.rank_slots and each part's ranks and rank_hosts, and the hosts of a job that has none. Throws Error.
void apply_rankfile(Options& options);

} // namespace shunt::launch
