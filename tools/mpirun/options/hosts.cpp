#include "tools/mpirun/options/hosts.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "framework/util/text_file.hpp"

namespace shunt::launch {
namespace {

constexpr int most_slots = 1 << 24; // in all, so that sums cannot overflow

Error bad_host(const std::string& place, std::string_view text, const char* remedy) {
    return {Status::bad_input,
            format("%s: cannot make sense of \"%.80s\"; %s", place.c_str(), std::string(text).c_str(), remedy)};
}

int parse_slots(const std::string& place, std::string_view text) {
    const int slots = parse_count(text).value_or(0);
    if (slots < 1 || slots > most_slots) throw bad_host(place, text, "a number of slots is a whole number from 1");
    return slots;
}

Host parse_host(const std::string& place, std::string_view text) {
    const std::size_t colon = text.find(':');
    const bool has_slots = colon != std::string_view::npos && colon == text.rfind(':'); // IPv6 addresses have several
    const std::string_view name = has_slots ? trim(text.substr(0, colon)) : text;
    const auto allowed = [](unsigned char c) {
        return std::isalnum(c) != 0 || std::string_view("-_.:@%").find(static_cast<char>(c)) != std::string_view::npos;
    };
    if (name.empty() || name[0] == '-' || !std::all_of(name.begin(), name.end(), allowed)) {
        throw bad_host(place, text, "a host is written NAME or NAME:SLOTS");
    }
    return {std::string(name), has_slots ? parse_slots(place, trim(text.substr(colon + 1))) : 1};
}

Host parse_line(const TextLine& line) {
    constexpr char remedy[] = "write NAME or NAME slots=N, one host to a line";
    std::string text = line.text;
    std::replace(text.begin(), text.end(), '=', ' ');
    const std::vector<std::string> words = split_words(text);
    if (words.size() >= 2 && parse_count(words[1]) && text == line.text && words[0].find(':') == std::string::npos &&
        (words.size() == 2 || words[2].find('@') != std::string::npos)) {
        return {parse_host(line.place, words[0]).name, parse_slots(line.place, words[1])};
    }
    if (words.size() % 2 == 0) throw bad_host(line.place, line.text, remedy);

    Host host = parse_host(line.place, words[0]);
    std::optional<int> slots;
    std::optional<int> limit;
    for (std::size_t at = 1; at < words.size(); at += 2) {
        const std::string key = lower_case(words[at]);
        const bool is_limit = key == "max_slots" || key == "max-slots";
        if (!is_limit && key != "slots" && key != "cpu" && key != "count")
            throw bad_host(line.place, line.text, remedy);
        (is_limit ? limit : slots) = parse_slots(line.place, words[at + 1]);
    }
    host.one_per_core = words.size() == 1 && host.name == words[0];
    host.slots = slots.value_or(limit.value_or(host.slots));
    return host;
}

void merge_repeats(std::vector<Host>& hosts, const std::string& place) {
    std::vector<Host> merged;
    std::map<std::string, std::size_t> positions;
    int total = 0;
    for (const Host& host : hosts) {
        total += host.slots;
        if (total > most_slots) throw bad_host(place, host.name, "there are too many slots in all");
        const auto [entry, is_new] = positions.emplace(host.name, merged.size());
        if (is_new) merged.push_back({host.name, 0});
        merged[entry->second].slots += host.slots;
        merged[entry->second].one_per_core = is_new && host.one_per_core;
    }
    hosts = std::move(merged);
}

} // namespace

void add_hosts(std::vector<Host>& hosts, std::string_view list, const std::string& place) {
    const std::vector<std::string> items = split_list(list);
    if (items.empty()) throw bad_host(place, list, "name at least one host");
    for (const std::string& item : items) hosts.push_back(parse_host(place, item));
    merge_repeats(hosts, place);
}

void add_hostfile(std::vector<Host>& hosts, const std::string& path) {
    const std::vector<TextLine> lines = read_text_file(path, "hostfile");
    if (lines.empty()) throw Error(Status::bad_input, "the hostfile " + path + " names no host");
    for (const TextLine& line : lines) hosts.push_back(parse_line(line));
    merge_repeats(hosts, path);
}

int total_slots(const std::vector<Host>& hosts) {
    int total = 0;
    for (const Host& host : hosts) total += host.slots;
    return total;
}

bool is_this_host(const std::string& name) {
    const std::string theirs = lower_case(name);
    const std::string ours = lower_case(this_host_name());
    return theirs == "localhost" || theirs == "127.0.0.1" || theirs == "::1" || theirs == ours ||
           ours.starts_with(theirs + '.') || theirs.starts_with(ours + '.');
}

std::string host_key(const std::string& name) {
    return lower_case(is_this_host(name) ? this_host_name() : name);
}

bool is_address(const std::string& name) {
    return name.find_first_not_of("0123456789.") == std::string::npos || name.find(':') != std::string::npos;
}

std::string short_host_name(const std::string& name) {
    const std::string host = lower_case(name.substr(name.find('@') + 1));
    return is_address(host) ? host : host.substr(0, host.find('.'));
}

} // namespace shunt::launch
