// The variables that the ranks get.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace shunt::launch {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
// Takes NAME=VALUE.
void set_entry(Environment& environment, std::string_view entry);

// Takes NAME or NAME=VALUE. `asker` is the option or parameter, for messages. Throws Error.
void export_variable(Environment& exports, const std::string& entry, const std::string& asker = "-x");

// Which of mpirun's own variables a part asks for.
struct Inheritance {
    enum class Kind : std::uint8_t {
        usual,  // all on this host, and on the others whatever the launcher passes on
        all,    // -envall
        listed, // -envlist, or -envnone with no names
    };
    Kind kind = Kind::usual;
    std::vector<std::string> names;
};

// Those that must reach the ranks on every host.
Environment inherited_variables(const Inheritance& inheritance);
// The names of those that must not reach any rank, unless they are among `exports`.
std::vector<std::string> withheld_variables(const Inheritance& inheritance, const Environment& exports);

} // namespace shunt::launch
