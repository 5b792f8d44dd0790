#include "tools/mpirun/options/options.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "framework/util/text_file.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "tools/mpirun/options/flags.hpp"

namespace shunt::launch {
namespace {

Error bad_part(const std::string& place, const std::string& message) {
    return {Status::bad_input, place.empty() ? message : place + ": " + message};
}

Part parse_part(CommandLine& line, std::span<const std::string> rest, const std::string& place) {
    try {
        while (!rest.empty() && rest[0].size() > 1 && rest[0][0] == '-') {
            if (rest[0] == "--") {
                rest = rest.subspan(1);
                break;
            }
            parse_flag(line, rest);
        }
    } catch (const Error& error) {
        throw bad_part(place, error.what());
    }
    line.part.application.command.assign(rest.begin(), rest.end());
    line.part.place = place;
    return std::exchange(line.part, {});
}

std::vector<Part> parse_parts(CommandLine& line, const std::vector<std::string>& words, const std::string& place) {
    std::vector<Part> parts;
    for (auto start = words.begin();;) {
        const auto end = std::find(start, words.end(), ":");
        parts.push_back(parse_part(line, {start, end}, place));
        if (end == words.end()) return parts;
        start = end + 1;
    }
}

// A backslash at the end of a line joins it to the next.
std::vector<TextLine> joined_lines(const std::string& path) {
    std::vector<TextLine> lines;
    bool continues = false;
    for (TextLine& line : read_text_file(path, "file of programs")) {
        const bool is_continued = std::exchange(continues, line.text.ends_with('\\'));
        if (continues) line.text.back() = ' ';
        if (is_continued)
            lines.back().text += line.text;
        else
            lines.push_back(std::move(line));
    }
    return lines;
}

void take_defaults(Part& part, Part defaults) {
    Application& own = part.application;
    if (own.ranks == 0) own.ranks = defaults.application.ranks;
    if (own.folder.empty()) own.folder = defaults.application.folder;
    if (own.hosts.empty()) own.hosts = defaults.application.hosts;
    if (own.inheritance.kind == Inheritance::Kind::usual) own.inheritance = defaults.application.inheritance;
    own.exports.merge(defaults.application.exports);
    part.own_variables.merge(defaults.own_variables);
}

// The options beside --app, and those on a first line that has no program, serve each part that does not say otherwise.
std::vector<Part> parts_in_file(CommandLine& line, Part defaults) {
    const std::string path = defaults.file;
    std::vector<Part> parts;
    for (const TextLine& text : joined_lines(path)) {
        if (has_open_quote(text.text))
            throw bad_part(text.place, "a quotation does not end. Close it on the same line");
        std::vector<std::string> words = split_words(text.text);
        if (!words.empty() && words.back() == ":") words.pop_back();
        if (!words.empty() && words.front() == ":") words.erase(words.begin());
        for (Part& part : parse_parts(line, words, text.place)) {
            if (!part.file.empty())
                throw bad_part(text.place, "one file of programs cannot name another. Join the two");
            const bool is_heading = parts.empty() && part.application.command.empty() && part.application.ranks == 0;
            const bool takes_hosts = part.application.hosts.empty();
            take_defaults(part, defaults);
            if (is_heading) {
                defaults = std::move(part);
                continue;
            }
            if (parts.empty() && takes_hosts) defaults.application.hosts.clear(); // the rest share the first's slots
            parts.push_back(std::move(part));
        }
    }
    if (parts.empty()) throw bad_part(path, "this names no program. Write a line such as: -n 2 ./program");
    return parts;
}

std::vector<Part> parse_job(CommandLine& line, const std::vector<std::string>& arguments) {
    std::vector<Part> parts = parse_parts(line, arguments, "");
    if (std::ranges::all_of(parts, &std::string::empty, &Part::file)) return parts;
    if (parts.size() > 1 || !parts[0].application.command.empty())
        throw bad_part("", "with --app or -configfile, name every program in the file and none on the command line");
    return parts_in_file(line, std::move(parts[0]));
}

void require_programs(const std::vector<Part>& parts) {
    for (const Part& part : parts) {
        const Application& application = part.application;
        if (application.command.empty()) {
            throw bad_part(part.place, part.place.empty() ? "no program to run. Try: mpirun -n 2 ./program"
                                                          : "no program to run. Write a line such as: -n 2 ./program");
        }
        if (parts.size() > 1 && application.ranks == 0) {
            throw bad_part(part.place,
                           "with several programs each needs its own -n, and " + application.command[0] + " has none");
        }
    }
}

Application application_of(const Part& part, const Part& first, const CommandLine& line) {
    Application application = part.application;
    application.exports = part.own_variables;
    for (Environment more : {part.application.exports, first.application.exports, line.job_variables})
        application.exports.merge(more);
    if (application.inheritance.kind == Inheritance::Kind::usual) application.inheritance = line.job_inheritance;
    return application;
}

// What options such as --npernode add to those for the policies, in whatever order they came.
void complete_placement(CommandLine& line) {
    Settings& settings = line.options.settings;
    const auto on_command_line = [](const std::string& value) {
        return Setting{value, Setting::Source::command_line, "command line"};
    };
    if (!line.more_mapping.empty()) {
        Setting& mapping = settings["rmaps_base_mapping_policy"];
        mapping =
            on_command_line(mapping.value.empty() ? line.more_mapping.substr(1) : mapping.value + line.more_mapping);
    }
    // A rankfile, being on the command line, outranks a policy from elsewhere.
    if (!line.options.rankfile.empty()) settings.emplace("hwloc_base_binding_policy", on_command_line(""));
    if (!line.usual_binding.empty() && binding_policy.text().empty())
        line.tuned.emplace("hwloc_base_binding_policy", on_command_line(line.usual_binding));
}

} // namespace

Options parse_options(const std::vector<std::string>& arguments) {
    CommandLine line;
    Options& options = line.options;
    if (const std::string limit = environment_variable("MPIEXEC_TIMEOUT"); !limit.empty())
        set_timeout(options, limit, "MPIEXEC_TIMEOUT");
    const std::vector<Part> parts = parse_job(line, arguments);
    if (options.help || options.version) return std::move(options);
    require_programs(parts);
    for (const Part& part : parts) options.applications.push_back(application_of(part, parts.front(), line));

    for (const auto& entry : settings_from_environment()) line.tuned.erase(entry.first);
    for (const auto& entry : options.applications.front().exports) line.tuned.erase(parameter_in_variable(entry.first));
    complete_placement(line);
    options.settings.merge(line.tuned);
    return std::move(options);
}

void complete_exports(Options& options) {
    const std::string delimiter = variable_delimiter.text();
    if (delimiter.size() != 1) variable_delimiter.reject("one character");
    Environment listed;
    for (const std::string& entry : split_list(variable_list.text(), delimiter[0]))
        export_variable(listed, entry, "mca_base_env_list");
    for (Application& application : options.applications) {
        application.exports.merge(Environment(listed));
        application.exports.merge(inherited_variables(application.inheritance));
    }
}

const std::vector<Host>& hosts_of(const Options& options, const Application& application) {
    return application.hosts.empty() ? options.applications.front().hosts : application.hosts;
}

} // namespace shunt::launch
