#include "tools/mpirun/launchers/forwarding.hpp"

#include <sys/mman.h>

#include <cerrno>

#include "framework/component/validation.hpp"
#include "framework/parameter/parameter.hpp"
#include "framework/util/descriptor.hpp"
#include "framework/util/installation.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/starter.hpp"
#include "tools/mpirun/placement/placement.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {
namespace {

// The other hosts may lack this one's environment and files, so every setting travels as a variable.
Environment variables_to_forward(const Options& options) {
    Environment variables = options.for_starter;
    for (const auto& [name, setting] : user_settings()) {
        if (is_for_launcher(name)) continue;
        for (const std::string& entry : environment_entries(name, setting)) set_entry(variables, entry);
    }
    return variables;
}

} // namespace

void append(Words& words, const Words& more) {
    words.insert(words.end(), more.begin(), more.end());
}

std::string file_in_memory(const std::string& text) {
    static Descriptor file;
    file.reset(memfd_create("hosts", MFD_CLOEXEC));
    if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text))
        throw Error(Status::no_resources, "cannot make the list of hosts for the launcher: " + error_text(errno));
    return format("/proc/%d/fd/%d", getpid(), file.get());
}

std::string shell_word(const std::string& word) {
    constexpr char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@";
    if (!word.empty() && word.find_first_not_of(plain) == std::string::npos) return word;
    std::string quoted = "'";
    for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    return quoted + '\'';
}

std::string shell_line(Words words) {
    for (std::string& word : words) word = shell_word(word);
    return join(words, " ");
}

bool is_for_launcher(const std::string& parameter) {
    return is_launcher_parameter(parameter) && !is_placement_parameter(parameter);
}

// Open MPI's launchers read OMPI_MCA_* themselves, and Shunt's values would mean nothing or harm to them.
Environment environment_for_launcher(const Options& options) {
    Environment environment = variables_to_forward(options);
    for (const auto& [name, value] : current_environment()) {
        const bool is_ours = name.starts_with("OMPI_MCA_") && !is_for_launcher(parameter_in_variable(name));
        if (!is_ours) environment.emplace(name, value);
    }
    return environment;
}

Words exports_of(const Application& application, const Options& options, const Environment& of_launcher) {
    Environment variables = variables_to_forward(options);
    for (const auto& [name, value] : application.exports) {
        const std::string parameter = parameter_in_variable(name);
        if (options.settings.contains(parameter)) continue; // --mca outranks the environment
        variables[parameter.empty() || is_for_launcher(parameter) ? name : "SHUNT_MCA_" + parameter] = value;
    }
    Words exports;
    for (const auto& [name, value] : variables) {
        const auto inherited = of_launcher.find(name);
        exports.push_back(inherited != of_launcher.end() && inherited->second == value ? name
                                                                                       : join({name, value}, "="));
    }
    return exports;
}

// The program is found here if it can be, because ssh gives the other hosts another PATH.
Words command_of(const Application& application) {
    Words command = application.command;
    try {
        command[0] = find_program(application, current_environment());
    } catch (const CannotRun&) {
        command[0] = application.command[0]; // it may exist only there
    }
    command.insert(command.begin(), {installed_program("mpirun"), starter_option});
    return command;
}

} // namespace shunt::launch
