#include "tools/mpirun/placement/rankfile.hpp"

#include <algorithm>
#include <map>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "framework/util/text_file.hpp"
#include "tools/mpirun/placement/placement.hpp"

namespace shunt::launch {
namespace {

struct Entry {
    std::string host;
    std::string slots;
    std::string place;
};

Error bad_line(const std::string& place, const std::string& message) {
    return {Status::bad_input, place + ": " + message};
}

std::optional<std::vector<int>> numbers_or_all(const std::string& list) {
    return list == "*" ? std::vector<int>() : parse_numbers(list);
}

std::pair<int, Entry> parse_line(const TextLine& line) {
    std::string text = line.text;
    std::ranges::replace(text, '=', ' ');
    const std::vector<std::string> words = split_words(text);
    const auto rank = words.size() >= 5 ? parse_count(words[1]) : std::nullopt;
    if (!rank || lower_case(words[0]) != "rank" ||
        (lower_case(words[3]) != "slot" && lower_case(words[3]) != "slots")) {
        throw bad_line(line.place, format("cannot make sense of \"%.80s\"; write rank N=HOST slot=CORES, one to a line",
                                          line.text.c_str()));
    }
    const std::string slots = join({words.begin() + 4, words.end()}, " ");
    if (parse_slots(slots).empty()) {
        throw bad_line(line.place, format("cannot make sense of slot=%.80s; write cores as 0,2-3, or a package and its "
                                          "cores as 1:0-2 or 1:*",
                                          slots.c_str()));
    }
    Entry entry{words[2], slots, line.place};
    std::erase(entry.slots, ' ');
    return {*rank, std::move(entry)};
}

std::map<int, Entry> read_entries(const std::string& path) {
    std::map<int, Entry> entries;
    for (const TextLine& line : read_text_file(path, "rankfile")) {
        const auto [entry, is_new] = entries.insert(parse_line(line));
        if (!is_new) {
            throw bad_line(line.place, format("rank %d is also at %s; keep one of the two", entry->first,
                                              entry->second.place.c_str()));
        }
    }
    return entries;
}

// The job's hosts, each once and in the order in which they were named.
class HostFinder {
public:
    explicit HostFinder(const Options& options) {
        for (const Application& application : options.applications) {
            for (const Host& host : application.hosts) {
                if (by_key_.emplace(short_host_name(host_key(host.name)), host.name).second)
                    names_.push_back(host.name);
            }
        }
    }

    // "+n2" is the third.
    std::string name_for(const Entry& entry) const {
        if (lower_case(entry.host).starts_with("+n")) {
            const auto number = parse_count(entry.host.substr(2));
            if (number == 0 && names_.empty()) return "localhost";
            if (number && *number < std::ssize(names_)) return names_[*number];
            throw bad_line(entry.place,
                           format("%s counts from +n0 among the job's hosts, and it has %zu. Name more with "
                                  "--host or --hostfile",
                                  entry.host.c_str(), std::max<std::size_t>(1, names_.size())));
        }
        std::vector<Host> checked;
        add_hosts(checked, entry.host, entry.place);
        if (checked.size() != 1 || checked[0].name != entry.host)
            throw bad_line(entry.place, "write one host's name in place of " + entry.host);
        if (names_.empty()) return entry.host;
        if (const auto found = by_key_.find(short_host_name(host_key(entry.host))); found != by_key_.end())
            return found->second;
        throw bad_line(entry.place, format("%s is not among the job's hosts, which begin with %s. Name one of those",
                                           entry.host.c_str(), names_.front().c_str()));
    }

private:
    std::vector<std::string> names_;
    std::map<std::string, std::string> by_key_;
};

} // namespace

std::vector<SlotGroup> parse_slots(const std::string& text) {
    std::vector<SlotGroup> groups;
    for (const std::string& list : split_list(text, ';')) {
        SlotGroup group; // an item without a package is of the one before it
        for (const std::string& item : split_list(list)) {
            const std::size_t colon = item.find(':');
            if (colon != std::string::npos) {
                const bool has_letter = item[0] == 'S' || item[0] == 's';
                group.packages = numbers_or_all(std::string(trim(item.substr(0, colon).substr(has_letter ? 1 : 0))));
                if (!group.packages) return {};
            }
            const auto units = numbers_or_all(std::string(trim(item.substr(colon + 1))));
            if (!units) return {};
            group.units = *units;
            groups.push_back(group);
        }
    }
    return groups;
}

void apply_rankfile(Options& options) {
    const std::map<int, Entry> entries = read_entries(options.rankfile);
    const HostFinder finder(options);
    std::vector<std::string> all_hosts;
    for (Application& application : options.applications) {
        if (application.ranks == 0) application.ranks = std::max(1, static_cast<int>(entries.size()));
        for (int count = 0; count < application.ranks; ++count) {
            const auto rank = static_cast<int>(all_hosts.size());
            const auto entry = entries.find(rank);
            if (entry == entries.end()) {
                throw Error(Status::bad_input, format("the rankfile %s has no line for rank %d. Add one such as: rank "
                                                      "%d=HOST slot=0",
                                                      options.rankfile.c_str(), rank, rank));
            }
            all_hosts.push_back(application.rank_hosts.emplace_back(finder.name_for(entry->second)));
            options.rank_slots.push_back(entry->second.slots);
        }
    }
    std::vector<Host>& first_hosts = options.applications.front().hosts;
    if (first_hosts.empty()) add_hosts(first_hosts, join(all_hosts, ","), options.rankfile);
}

} // namespace shunt::launch
