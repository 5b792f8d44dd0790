#include "tools/shunt_rails/report.hpp"

#include <algorithm>

#include "framework/util/text.hpp"

namespace shunt::rails {
namespace {

constexpr std::size_t width = 110;
constexpr std::size_t most_names = 8;
constexpr std::size_t most_groups = 16;

std::string list_names(const std::vector<std::string>& names) {
    if (names.size() <= most_names) return join(names, ", ");
    return join({names.begin(), names.begin() + most_names}, ", ") + format(" and %zu more", names.size() - most_names);
}

std::string name_hosts(const std::vector<std::string>& hosts) {
    return (hosts.size() == 1 ? "Host " : "Hosts ") + list_names(hosts);
}

// Subjects that have the same facts, such as interfaces that were skipped for one reason.
struct Paragraph {
    std::vector<std::string> subjects;
    std::vector<std::string> facts;
};

std::vector<Paragraph> paragraphs_of(const std::vector<Fact>& facts) {
    std::vector<Paragraph> each, merged;
    for (const Fact& fact : facts) {
        auto found = std::ranges::find_if(each, [&](const Paragraph& one) { return one.subjects[0] == fact.subject; });
        if (found == each.end()) found = each.insert(found, {{fact.subject}, {}});
        found->facts.push_back(fact.name + ": " + fact.value);
    }
    for (Paragraph& paragraph : each) {
        const auto same = std::ranges::find(merged, paragraph.facts, &Paragraph::facts);
        if (same == merged.end() || same->subjects[0].empty())
            merged.push_back(std::move(paragraph));
        else
            same->subjects.push_back(paragraph.subjects[0]);
    }
    return merged;
}

// Lines break only between facts, so that each can be searched for.
std::string lay_out(const Paragraph& paragraph) {
    if (paragraph.subjects[0].empty()) return "  " + join(paragraph.facts, "\n  ") + "\n";
    std::vector<std::string> lines{"  " + list_names(paragraph.subjects)};
    const char* separator = "  ";
    for (const std::string& fact : paragraph.facts) {
        if (lines.back().size() + 2 + fact.size() > width && paragraph.facts.size() > 1)
            lines.push_back("      " + fact);
        else
            lines.back() += separator + fact;
        separator = "; ";
    }
    return join(lines, "\n") + "\n";
}

// What `inventory` has otherwise than `usual`, and what it lacks.
std::vector<Fact> differences(const Inventory& inventory, const Inventory& usual) {
    std::vector<Fact> facts = inventory.facts_not_in(usual);
    for (const Fact& fact : usual.facts()) {
        if (inventory.find(fact.subject, fact.name)) continue;
        const bool has_subject = std::ranges::count(inventory.facts(), fact.subject, &Fact::subject) != 0;
        const Fact lack = has_subject ? Fact{fact.subject, fact.name, "-"} : Fact{fact.subject, "present", "no"};
        if (std::ranges::count(facts, lack) == 0) facts.push_back(lack);
    }
    return facts;
}

} // namespace

std::string list_facts(const std::vector<Fact>& facts) {
    std::string text;
    for (const Paragraph& paragraph : paragraphs_of(facts)) text += lay_out(paragraph);
    return text;
}

void Report::add(const std::string& host, Inventory inventory) {
    const auto group =
        std::ranges::find_if(groups_, [&](const Group& one) { return one.inventory.is_like(inventory); });
    if (group != groups_.end())
        group->hosts.push_back(host);
    else
        groups_.push_back({{host}, std::move(inventory)});
}

std::string Report::text() const {
    const Group& usual = *std::ranges::max_element(groups_, {}, [](const Group& one) { return one.hosts.size(); });
    std::string text = name_hosts(usual.hosts);
    if (usual.hosts.size() > 1) text += ", which are alike (the addresses are those of " + usual.hosts[0] + ")";
    text += ":\n" + list_facts(usual.inventory.facts());

    std::size_t shown = 1;
    std::vector<std::string> rest;
    for (const Group& group : groups_) {
        if (&group == &usual) continue;
        if (++shown > most_groups) {
            rest.insert(rest.end(), group.hosts.begin(), group.hosts.end());
        } else {
            text += "\n" + name_hosts(group.hosts) + ", like " + usual.hosts[0] + " except for:\n" +
                    list_facts(differences(group.inventory, usual.inventory));
        }
    }
    if (!rest.empty()) text += "\n" + name_hosts(rest) + ": different again. Test fewer hosts to see how.\n";
    return text;
}

} // namespace shunt::rails
