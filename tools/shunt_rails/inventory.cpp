#include "tools/shunt_rails/inventory.hpp"

#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>

#include "config.h"
#include "framework/component/components.hpp"
#include "framework/component/validation.hpp"
#include "framework/parameter/parameter.hpp"
#include "framework/util/text.hpp"
#include "framework/util/text_file.hpp"

namespace shunt::rails {
namespace {

std::string distribution() {
    constexpr std::string_view key = "PRETTY_NAME=";
    std::ifstream file("/etc/os-release");
    for (std::string line; std::getline(file, line);)
        if (line.starts_with(key)) return std::string(unquote(std::string_view(line).substr(key.size())));
    return "unknown";
}

std::string locked_memory_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const auto text = [](rlim_t bytes) {
        return bytes == RLIM_INFINITY ? "unlimited" : std::to_string(bytes >> 10) + " KiB";
    };
    return text(limit.rlim_cur) +
           (limit.rlim_cur == limit.rlim_max ? "" : " (hard limit " + text(limit.rlim_max) + ")");
}

// Not the launcher's, among which it passes its own secrets to the ranks.
std::string parameters_set() {
    std::vector<std::string> settings;
    for (const auto& [name, setting] : user_settings())
        if (!is_launcher_parameter(name)) settings.push_back(name + "=" + setting.value);
    return settings.empty() ? "none" : join(settings, " ");
}

} // namespace

Inventory Inventory::of_this_host() {
    utsname system{};
    uname(&system);
    Inventory inventory;
    inventory.set("", "Shunt", PACKAGE_VERSION);
    inventory.set("", "system", distribution());
    inventory.set("", "kernel", format("%s %s", system.sysname, system.release));
    inventory.set("", "architecture", system.machine);
    inventory.set("", "locked memory", locked_memory_limit());
    inventory.set("", "parameters set", parameters_set());
    inventory.set("", "transports installed", join(component_names("btl"), " "));
    return inventory;
}

std::string Inventory::encode() const {
    std::string bytes;
    for (const Fact& fact : facts_) bytes += fact.subject + '\0' + fact.name + '\0' + fact.value + '\0';
    return bytes;
}

Inventory Inventory::decode(std::string_view bytes) {
    Inventory inventory;
    while (!bytes.empty()) {
        Fact& fact = inventory.facts_.emplace_back();
        for (std::string* field : {&fact.subject, &fact.name, &fact.value}) {
            *field = bytes.substr(0, bytes.find('\0'));
            bytes.remove_prefix(std::min(bytes.size(), field->size() + 1));
        }
    }
    return inventory;
}

void Inventory::set(std::string subject, std::string name, std::string value) {
    Fact fact{std::move(subject), std::move(name), std::move(value)};
    for (std::string* field : {&fact.subject, &fact.name, &fact.value})
        std::ranges::replace_if(
            *field, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, ' ');
    if (const Fact* earlier = find(fact.subject, fact.name))
        facts_[earlier - facts_.data()] = std::move(fact);
    else
        facts_.push_back(std::move(fact));
}

const Fact* Inventory::find(std::string_view subject, std::string_view name) const {
    const auto found =
        std::ranges::find_if(facts_, [&](const Fact& fact) { return fact.subject == subject && fact.name == name; });
    return found != facts_.end() ? &*found : nullptr;
}

std::vector<Fact> Inventory::facts_not_in(const Inventory& other) const {
    std::vector<Fact> result;
    for (const Fact& fact : facts_) {
        const Fact* theirs = other.find(fact.subject, fact.name);
        if (!theirs || (theirs->value != fact.value && !fact.is_address())) result.push_back(fact);
    }
    return result;
}

bool Inventory::is_like(const Inventory& other) const {
    return facts_.size() == other.facts_.size() && facts_not_in(other).empty();
}

} // namespace shunt::rails
