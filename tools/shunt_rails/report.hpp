// The hosts' inventories as text for a bug report.
#pragma once

#include <string>
#include <vector>

#include "tools/shunt_rails/inventory.hpp"

namespace shunt::rails {

// The largest group of hosts that are alike is given in full, and each other group by how it differs from that one.
class Report {
public:
    void add(const std::string& host, Inventory inventory);
    std::string text() const;

private:
    struct Group {
        std::vector<std::string> hosts;
        Inventory inventory; // of the first
    };

    std::vector<Group> groups_;
};

// Indented lines, with the facts of each subject together.
std::string list_facts(const std::vector<Fact>& facts);

} // namespace shunt::rails
