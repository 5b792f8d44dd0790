// shunt_info: lists the components and parameters. It is linked with all of the library, whose parameters declare
// themselves.
#include <algorithm>
#include <cstdio>
#include <span>
#include <utility>

#include "config.h"
#include "framework/component/components.hpp"
#include "framework/component/validation.hpp"
#include "framework/parameter/parameter.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/installation.hpp"
#include "framework/util/json.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "tools/shunt_info/program.hpp"

namespace shunt {
namespace {

constexpr char usage[] = R"(Usage: shunt_info [OPTION...] [PROGRAM]
Without options, lists the components, and says why any is unavailable.
Given a program, says which MPI libraries it would get under mpirun.

  --param FRAMEWORK [COMPONENT]  list these parameters, as in --param btl tcp; or give one parameter's name
  -a, --all                      list the components and every parameter
  --mca NAME VALUE               set a parameter first, as mpirun would
  --parsable                     print one colon-separated fact on each line
  --json                         print JSON
  --markdown                     print the reference of every parameter, with defaults only
  -V, --version                  print the version
  -h, --help                     print this
)";

struct Request {
    enum class Style { text, parsable, json, markdown, version, help };

    Style style = Style::text;
    bool all = false;
    std::vector<std::string> prefixes; // of the parameters to list
    std::string program;
};

struct ComponentRow {
    FoundComponent found;
    std::string description;
    std::string unavailable; // why, if it is
};

struct ParameterRow {
    shunt_parameter declaration;
    Setting setting;
};

struct Listing {
    std::vector<ComponentRow> components;
    std::vector<ParameterRow> parameters;
};

void print(const std::string& line) {
    std::puts(line.c_str());
}

// Takes the words after --param off the front.
std::string parse_prefix(std::span<const std::string>& rest) {
    std::vector<std::string> words;
    for (; !rest.empty() && !rest[0].starts_with('-') && words.size() < 2; rest = rest.subspan(1)) {
        words.push_back(rest[0] == "vader" ? "sm" : rest[0]);
    }
    if (words.empty()) throw Error(Status::bad_input, "--param needs a framework, as in --param btl tcp");
    std::erase(words, "all");
    return canonical_parameter_name(join(words, "_"));
}

Request parse_request(std::span<const std::string> rest) {
    using Style = Request::Style;
    constexpr std::pair<std::string_view, Style> styles[] = {
        {"--parsable", Style::parsable}, {"--parseable", Style::parsable},
        {"--json", Style::json},         {"--markdown", Style::markdown},
        {"--version", Style::version},   {"-V", Style::version},
        {"--help", Style::help},         {"-h", Style::help}};
    Request request;
    while (!rest.empty()) {
        const std::string& option = rest[0];
        rest = rest.subspan(1);
        const auto* style = std::find_if(std::begin(styles), std::end(styles),
                                         [&](const auto& entry) { return entry.first == option; });
        if (style != std::end(styles)) {
            request.style = style->second;
        } else if (option == "--all" || option == "-a") {
            request.all = true;
        } else if (option == "--param" || option == "--params") {
            request.prefixes.push_back(parse_prefix(rest));
        } else if (option == "--mca" && rest.size() >= 2) {
            override_parameter(rest[0], rest[1], "command line");
            rest = rest.subspan(2);
        } else if (option == "--level" && !rest.empty()) {
            rest = rest.subspan(1); // Open MPI hides parameters without it; Shunt hides none
        } else if (!option.starts_with('-') && request.program.empty()) {
            request.program = option;
        } else {
            throw Error(Status::bad_input, "cannot make sense of " + option + "; shunt_info --help lists the options");
        }
    }
    if (!request.program.empty() && (request.style != Style::text || request.all || !request.prefixes.empty()))
        throw Error(Status::bad_input, "the program " + request.program + " can be given with no option but --mca");
    return request;
}

bool has_prefix(std::string_view name, const std::string& prefix) {
    return prefix.empty() || name == prefix || name.starts_with(prefix + '_');
}

ComponentRow describe(const FoundComponent& found) {
    if (found.component == nullptr) return {found, "", found.problem};
    const shunt_component& component = *found.component;
    const char* reason = component.unavailable != nullptr ? component.unavailable() : nullptr;
    return {found, component.description != nullptr ? component.description : "", reason != nullptr ? reason : ""};
}

void require_match(const std::string& prefix, const std::vector<FoundComponent>& components) {
    std::vector<std::string> known;
    known.reserve(components.size());
    for (const FoundComponent& found : components) known.push_back(found.framework + '_' + found.name);
    for (const shunt_parameter& parameter : declared_parameters()) known.emplace_back(parameter.name);
    if (std::any_of(known.begin(), known.end(), [&](const std::string& name) { return has_prefix(name, prefix); })) {
        return;
    }
    const std::string nearest = nearest_word(prefix, known);
    throw Error(Status::bad_input,
                "no component or parameter goes by " + prefix + ". " +
                    (nearest.empty() ? "shunt_info --all lists them." : "Did you mean " + nearest + '?'));
}

Listing gather(const Request& request) {
    const auto wanted = [&](std::string_view name) {
        return request.all || std::any_of(request.prefixes.begin(), request.prefixes.end(),
                                          [&](const std::string& prefix) { return has_prefix(name, prefix); });
    };
    const std::vector<FoundComponent> components = all_components();
    for (const std::string& prefix : request.prefixes) require_match(prefix, components);
    Listing listing;
    for (const FoundComponent& found : components) {
        if (request.prefixes.empty() || wanted(found.framework + '_' + found.name)) {
            listing.components.push_back(describe(found));
        }
    }
    for (const shunt_parameter& parameter : declared_parameters()) {
        if (wanted(parameter.name)) listing.parameters.push_back({parameter, parameter_setting(parameter.name)});
    }
    return listing;
}

void print_wrapped(const std::string& text) {
    constexpr std::size_t width = 100;
    std::string line = "   ";
    for (const std::string& word : split_list(text, ' ')) {
        if (line.size() > 3 && line.size() + word.size() >= width) print(std::exchange(line, "   "));
        line += ' ' + word;
    }
    print(line);
}

void print_text(const Listing& listing, bool with_heading) {
    if (with_heading) {
        print("Shunt " PACKAGE_VERSION ", for the MPI 5.0 standard ABI");
        print("Installed in:    " + installed_prefix());
        print("Parameter files: ~/.shunt/mca-params.conf, then " + system_parameter_file() + '\n');
    }
    for (const ComponentRow& row : listing.components) {
        const std::string name = row.found.framework + ' ' + row.found.name;
        print(format("%-14s %s", name.c_str(), (row.found.component ? row.description : row.found.path).c_str()));
        if (!row.unavailable.empty()) print(format("%-14s unavailable: %s", "", row.unavailable.c_str()));
    }
    for (const auto& [declaration, setting] : listing.parameters) {
        const bool is_default = setting.source == Setting::Source::default_value;
        const std::string note = is_default ? "" : format("; default \"%s\"", declaration.default_value);
        print(format("\n%s = \"%s\" (%s%s)", declaration.name, setting.value.c_str(), setting.origin.c_str(),
                     note.c_str()));
        const bool is_integer = declaration.type == SHUNT_PARAMETER_INTEGER;
        print_wrapped(declaration.help);
        print_wrapped("Type: " + (is_integer ? allowed_values(declaration) : type_name(declaration.type)));
    }
}

using Facts = std::vector<std::pair<const char*, std::string>>;

Facts facts_of(const ComponentRow& row) {
    return {{"description", row.description},
            {"path", row.found.path},
            {"status", row.unavailable.empty() ? "available" : "unavailable"},
            {"reason", row.unavailable}};
}

Facts facts_of(const ParameterRow& row) {
    return {{"type", type_name(row.declaration.type)},
            {"allowed", allowed_values(row.declaration)},
            {"default", row.declaration.default_value},
            {"value", row.setting.value},
            {"source", row.setting.origin},
            {"help", row.declaration.help}};
}

void print_parsable(const Listing& listing) {
    const auto print_facts = [](const std::string& subject, const Facts& facts) {
        for (auto [key, value] : facts) {
            std::replace(value.begin(), value.end(), '\n', ' ');
            print(join({subject, key, value}, ":"));
        }
    };
    print_facts("shunt", {{"version", PACKAGE_VERSION}, {"prefix", installed_prefix()}});
    for (const ComponentRow& row : listing.components) {
        print_facts(join({"component", row.found.framework, row.found.name}, ":"), facts_of(row));
    }
    for (const ParameterRow& row : listing.parameters) {
        print_facts(std::string("parameter:") + row.declaration.name, facts_of(row));
    }
}

std::string json_object(Facts identity, const Facts& facts) {
    identity.insert(identity.end(), facts.begin(), facts.end());
    std::vector<std::string> members;
    for (const auto& [key, value] : identity) members.push_back(json_string(key) + ": " + json_string(value));
    return "\n    {" + join(members, ", ") + '}';
}

void print_json(const Listing& listing) {
    std::vector<std::string> components;
    std::vector<std::string> parameters;
    components.reserve(listing.components.size());
    parameters.reserve(listing.parameters.size());
    for (const ComponentRow& row : listing.components) {
        components.push_back(
            json_object({{"framework", row.found.framework}, {"name", row.found.name}}, facts_of(row)));
    }
    for (const ParameterRow& row : listing.parameters) {
        parameters.push_back(json_object({{"name", row.declaration.name}}, facts_of(row)));
    }
    print(format(
        "{\n  \"version\": \"%s\",\n  \"prefix\": %s,\n  \"components\": [%s\n  ],\n  \"parameters\": [%s\n  ]\n}",
        PACKAGE_VERSION, json_string(installed_prefix()).c_str(), join(components, ",").c_str(),
        join(parameters, ",").c_str()));
}

// A plugin's parameters have a section to themselves, so that the rest reads the same whichever plugins were built.
std::string section_of(std::string_view parameter, const std::vector<FoundComponent>& components) {
    for (const FoundComponent& found : components) {
        const std::string prefix = found.framework + '_' + found.name;
        if (!found.path.empty() && has_prefix(parameter, prefix)) return found.framework + ' ' + found.name;
    }
    return std::string(parameter.substr(0, parameter.find('_')));
}

std::string markdown_row(const shunt_parameter& parameter) {
    std::string help;
    for (const char c : std::string_view(parameter.help)) {
        if (c == '|' || c == '*' || c == '<') help += '\\';
        help += c;
    }
    std::string type = type_name(parameter.type);
    if (parameter.type == SHUNT_PARAMETER_INTEGER && (parameter.minimum != 0 || parameter.maximum != 0)) {
        type = allowed_values(parameter).substr(std::string_view("an ").size());
    }
    const std::string value = *parameter.default_value != '\0' ? format("`%s`", parameter.default_value) : "";
    return format("| `%s` | %s | %s | %s |", parameter.name, type.c_str(), value.c_str(), help.c_str());
}

void print_markdown() {
    const std::vector<FoundComponent> components = all_components();
    std::map<std::string, std::vector<std::string>> sections;
    for (const shunt_parameter& parameter : declared_parameters()) {
        sections[section_of(parameter.name, components)].push_back(markdown_row(parameter));
    }
    print(
        "# Parameters\n\n"
        "`make reference` generates this page from the code. [Launching](launching.md#parameters) says how to set a\n"
        "parameter, and `shunt_info --all` shows the values in force. An integer is never negative unless its range\n"
        "says so. The openib, ofi and gni parameters exist only where those plugins are built.");
    for (const auto& [title, rows] : sections) {
        print("\n## " + title + "\n\n| Name | Type | Default | Meaning |\n|---|---|---|---|\n" + join(rows, "\n"));
    }
}

void run(const Request& request) {
    if (!request.program.empty()) return describe_program(request.program);
    switch (request.style) {
    case Request::Style::help: std::fputs(usage, stdout); return;
    case Request::Style::version: return print("shunt_info (Shunt) " PACKAGE_VERSION);
    case Request::Style::markdown: return print_markdown();
    case Request::Style::parsable: print_parsable(gather(request)); break;
    case Request::Style::json: print_json(gather(request)); break;
    case Request::Style::text: print_text(gather(request), request.prefixes.empty()); break;
    }
    // After the listing, which is what helps the user to put a bad value right.
    std::fflush(stdout);
    for (const std::string& warning : warnings_about_settings()) report(warning);
    check_declared_parameters();
}

} // namespace
} // namespace shunt

int main(int argc, char** argv) {
    try {
        shunt::run(shunt::parse_request(std::vector<std::string>(argv + 1, argv + argc)));
    } catch (const std::exception& error) {
        shunt::report(error.what());
        return 1;
    }
    return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? 0 : 1;
}
