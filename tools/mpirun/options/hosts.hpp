// Host lists and hostfiles.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shunt::launch {

struct Host {
    std::string name;
    int slots = 1;
    bool one_per_core = false; // a hostfile named it once and gave no number; `slots` is then only a lower bound
};

// From "a,b:4". A host named again gains slots. `place` says in messages where the list came from. Throws Error.
void add_hosts(std::vector<Host>& hosts, std::string_view list, const std::string& place = "--host");
// Lines are "a", "a:4", "a slots=4", "a 4" or, as Grid Engine writes them, "a 4 all.q@a UNDEFINED". Throws Error.
void add_hostfile(std::vector<Host>& hosts, const std::string& path);

int total_slots(const std::vector<Host>& hosts);

// By its name alone: asking the resolver could take minutes.
bool is_this_host(const std::string& name);

// The same for each name of this host, and for names that differ only in case.
std::string host_key(const std::string& name);

bool is_address(const std::string& name);
// In lower case, and without a user's name or a domain.
std::string short_host_name(const std::string& name);

} // namespace shunt::launch
