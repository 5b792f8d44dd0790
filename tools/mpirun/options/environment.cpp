#include "tools/mpirun/options/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"

namespace shunt::launch {
namespace {

// Shunt's parameters travel anyway, and the launchers set the others for each rank.
bool is_managed(const std::string& name) {
    constexpr std::array prefixes = {"SHUNT_MCA_", "SHUNT_ORIGIN_", "SHUNT_MPIRUN", "SHUNT_START_", "SHUNT_APPNUM",
                                     "OMPI_",      "PMIX_",         "PMI_",         "PRTE_",        "SLURM",
                                     "HYDRA_",     "HYDI_",         "MPI_LOCAL",    "LD_AUDIT"};
    return std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

bool is_of_this_session(const std::string& name) {
    constexpr std::array names = {"_", "DISPLAY", "HOST", "HOSTNAME", "OLDPWD", "PWD", "SHLVL"};
    return name.starts_with("SSH_") || std::ranges::count(names, name) != 0;
}

// A rank that ssh starts has these whatever is passed on.
bool is_set_at_login(const std::string& name) {
    constexpr std::array names = {"HOME", "LOGNAME", "PATH", "PWD", "SHELL", "USER"};
    return std::ranges::count(names, name) != 0;
}

} // namespace

Environment current_environment() {
    Environment environment;
    for (char** entry = environ; *entry != nullptr; ++entry) set_entry(environment, *entry);
    return environment;
}

void set_entry(Environment& environment, std::string_view entry) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos) environment[std::string(entry.substr(0, equals))] = entry.substr(equals + 1);
}

void export_variable(Environment& exports, const std::string& entry, const std::string& asker) {
    if (entry.empty() || entry[0] == '=')
        throw Error(Status::bad_input, asker + " needs NAME or NAME=VALUE, not \"" + entry + '"');
    if (entry.find('=') != std::string::npos) {
        set_entry(exports, entry);
    } else if (const char* value = std::getenv(entry.c_str())) {
        exports[entry] = value;
    } else {
        report(asker + ' ' + entry + " has no effect, because that variable is not set");
    }
}

Environment inherited_variables(const Inheritance& inheritance) {
    const auto is_inherited = [&](const std::string& name) {
        switch (inheritance.kind) {
        case Inheritance::Kind::all: return !is_managed(name) && !is_of_this_session(name);
        case Inheritance::Kind::listed: return std::ranges::count(inheritance.names, name) != 0;
        default: return name.starts_with("OMP_"); // a rank's threads must agree with its binding on every host
        }
    };
    Environment variables = current_environment();
    std::erase_if(variables, [&](const auto& entry) { return !is_inherited(entry.first); });
    return variables;
}

std::vector<std::string> withheld_variables(const Inheritance& inheritance, const Environment& exports) {
    if (inheritance.kind != Inheritance::Kind::listed) return {};
    std::vector<std::string> names;
    for (const auto& [name, value] : current_environment()) {
        if (!exports.contains(name) && !is_managed(name) && !is_set_at_login(name)) names.push_back(name);
    }
    return names;
}

} // namespace shunt::launch
