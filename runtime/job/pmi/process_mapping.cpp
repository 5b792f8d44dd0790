#include "runtime/job/pmi/process_mapping.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>

#include "framework/util/assert.hpp"
#include "framework/util/text.hpp"

namespace shunt::pmi {

class ProcessMapping::Parser {
public:
    Parser(std::string_view text, ProcessMapping& mapping) : rest_(text), mapping_(mapping) {}

    bool read() { return take("(vector,") && read_list(0) && take(")") && rest_.empty() && is_in_range_; }

private:
    static constexpr int deepest_nesting = 8;

    bool take(std::string_view expected) {
        if (!rest_.starts_with(expected)) return false;
        rest_.remove_prefix(expected.size());
        return true;
    }

    bool take(int& number, int least) {
        const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
        rest_.remove_prefix(end - rest_.data());
        return error == std::errc{} && number >= least;
    }

    bool read_list(int depth) {
        do {
            if (!(take("[") ? depth < deepest_nesting && read_repetition(depth + 1) : read_block())) return false;
        } while (take(","));
        return true;
    }

    bool read_repetition(int depth) {
        const std::size_t first = mapping_.blocks_.size();
        int times = 0;
        if (!read_list(depth) || !take("]x") || !take(times, 1)) return false;
        const std::size_t end = mapping_.blocks_.size();
        for (; times > 1 && mapping_.round_ < mapping_.ranks_; --times) {
            for (std::size_t index = first; index < end; ++index) add(mapping_.blocks_[index]);
        }
        return true;
    }

    bool read_block() {
        Block block{0, 0, 1, 1};
        const bool is_triple = take("(");
        if (!take(block.first_host, 0)) return false;
        if (is_triple &&
            !(take(",") && take(block.hosts, 1) && take(",") && take(block.ranks_per_host, 1) && take(")")))
            return false;
        add(block);
        return true;
    }

    // A launcher may list hosts that the job is too small to reach.
    void add(Block block) {
        const std::int64_t left = mapping_.ranks_ - mapping_.round_;
        if (left == 0) return;
        const std::int64_t ranks = std::min(left, std::int64_t{block.hosts} * block.ranks_per_host);
        const std::int64_t last_host = block.first_host + (ranks - 1) / block.ranks_per_host;
        is_in_range_ = is_in_range_ && last_host < mapping_.ranks_;
        if (is_in_range_) mapping_.hosts_ = std::max(mapping_.hosts_, static_cast<int>(last_host) + 1);
        block.first_rank = mapping_.round_;
        mapping_.blocks_.push_back(block);
        mapping_.round_ += static_cast<int>(ranks);
    }

    std::string_view rest_;
    ProcessMapping& mapping_;
    bool is_in_range_ = true; // higher numbers are for the hosts of other jobs
};

std::optional<ProcessMapping> ProcessMapping::parse(std::string_view text, int ranks) {
    SHUNT_ASSERT(ranks > 0);
    ProcessMapping mapping;
    mapping.ranks_ = ranks;
    return Parser(text, mapping).read() ? std::optional(std::move(mapping)) : std::nullopt;
}

std::string ProcessMapping::describe(const std::vector<std::string>& hosts) {
    const std::vector<std::string> round = first_round_of(hosts);
    std::map<std::string, int> numbers;
    std::vector<Block> blocks;
    for (auto run = round.begin(); run != round.end();) {
        const auto end = std::find_if(run, round.end(), [&](const std::string& host) { return host != *run; });
        const int host = numbers.try_emplace(*run, numbers.size()).first->second, ranks = static_cast<int>(end - run);
        Block* last = blocks.empty() ? nullptr : &blocks.back();
        if (last && last->ranks_per_host == ranks && last->first_host + last->hosts == host)
            ++last->hosts;
        else
            blocks.push_back({0, host, 1, ranks});
        run = end;
    }
    std::string text = "(vector";
    for (const Block& block : blocks)
        text += format(",(%d,%d,%d)", block.first_host, block.hosts, block.ranks_per_host);
    return text + ')';
}

HostMap::Place ProcessMapping::locate(int rank) const {
    SHUNT_ASSERT(rank >= 0 && rank < ranks_);
    const int position = rank % round_;
    const Block& block = *std::prev(std::ranges::upper_bound(blocks_, position, {}, &Block::first_rank));
    const int offset = position - block.first_rank;
    return {block.first_host + offset / block.ranks_per_host,
            rank + std::min(block.ranks_per_host - offset % block.ranks_per_host, ranks_ - rank)};
}

int ProcessMapping::count_on_host(int host, int end) const {
    return end / round_ * count_in_one_round(host, round_) + count_in_one_round(host, end % round_);
}

int ProcessMapping::count_in_one_round(int host, int end) const {
    std::int64_t count = 0;
    for (const Block& block : blocks_) {
        if (host < block.first_host || host - block.first_host >= block.hosts) continue;
        const std::int64_t first = block.first_rank + std::int64_t{host - block.first_host} * block.ranks_per_host;
        count += std::clamp<std::int64_t>(end - first, 0, block.ranks_per_host);
    }
    return static_cast<int>(count);
}

// As in Knuth, Morris and Pratt's search, border[n] is the length of the longest beginning that also ends at item n.
std::vector<std::string> first_round_of(const std::vector<std::string>& hosts) {
    std::vector<int> border(hosts.size());
    int length = 0;
    for (std::size_t at = 1; at < hosts.size(); ++at) {
        while (length > 0 && hosts[at] != hosts[length]) length = border[length - 1];
        if (hosts[at] == hosts[length]) ++length;
        border[at] = length;
    }
    return {hosts.begin(), hosts.end() - length};
}

} // namespace shunt::pmi
