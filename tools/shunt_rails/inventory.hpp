// What one host has: its system, and what each transport and device granted, or why it was skipped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shunt::rails {

struct Fact {
    std::string subject; // empty for the host itself, or such as "openib" or "openib:mlx5_0:1"
    std::string name;
    std::string value;

    // An address differs between hosts that are alike.
    bool is_address() const { return name == "address" || name.ends_with(" address"); }
    bool operator==(const Fact&) const = default;
};

class Inventory {
public:
    // With the facts of this host's system. Call it before a transport can raise a limit.
    static Inventory of_this_host();

    // For other hosts:   subject \0 name \0 value \0 ...
    std::string encode() const;
    static Inventory decode(std::string_view bytes);

    // Replaces any fact of the same subject and name. Control characters become blanks.
    void set(std::string subject, std::string name, std::string value);
    const Fact* find(std::string_view subject, std::string_view name) const;
    // In the order in which they were first set.
    const std::vector<Fact>& facts() const { return facts_; }

    // Those that the other lacks, or has with another value and are not addresses.
    std::vector<Fact> facts_not_in(const Inventory& other) const;
    bool is_like(const Inventory& other) const;

private:
    std::vector<Fact> facts_;
};

} // namespace shunt::rails
