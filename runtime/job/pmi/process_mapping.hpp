// Which host each rank is on, in the notation of PMI's key PMI_process_mapping:
//
//   (vector,(0,2,4),(2,1,3))    from host 0, two hosts with four ranks each; then host 2 with three
//   (vector,[(0,1,2),1]x3,0)    Hydra 5 also writes one rank as its host's number, and repeats what is in brackets
//
// If the list has fewer ranks than the job, it begins again.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/job/host_map.hpp"

namespace shunt::pmi {

// Its memory and its time grow with the list, and not with the job.
class ProcessMapping {
public:
    // Nothing if the text is empty, cut short, or in another notation.
    static std::optional<ProcessMapping> parse(std::string_view text, int ranks);
    // A short text for these hosts, one for each rank.
    static std::string describe(const std::vector<std::string>& hosts);

    // Hosts' numbers are below this.
    int hosts() const { return hosts_; }
    HostMap::Place locate(int rank) const;
    // How many of the ranks below `end` are on that host.
    int count_on_host(int host, int end) const;

private:
    class Parser;
    struct Block {
        int first_rank;
        int first_host;
        int hosts;
        int ranks_per_host;
    };

    int count_in_one_round(int host, int end) const;

    std::vector<Block> blocks_;
    int ranks_ = 0;
    int hosts_ = 0;
    int round_ = 0; // the ranks that the blocks cover
};

// The shortest beginning of the list which, repeated, gives the list.
std::vector<std::string> first_round_of(const std::vector<std::string>& hosts);

} // namespace shunt::pmi
