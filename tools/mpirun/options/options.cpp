#include "tools/mpirun/options/options.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"

namespace shunt::launch {
namespace {

Error bad_usage(const std::string& message) {
    return {Status::bad_input, message};
}

// Takes NAME or NAME=VALUE. `asker` is the option or parameter, for messages.
void export_variable(Environment& exports, const std::string& entry, const std::string& asker = "-x") {
    if (entry.empty() || entry[0] == '=') throw bad_usage(asker + " needs NAME or NAME=VALUE, not \"" + entry + '"');
    if (entry.find('=') != std::string::npos) {
        set_entry(exports, entry);
    } else if (const char* value = std::getenv(entry.c_str())) {
        exports[entry] = value;
    } else {
        report(asker + ' ' + entry + " has no effect, because that variable is not set");
    }
}

struct Parser {
    Options options;
    Settings tuned;
    std::string flag; // as the user wrote it
    std::span<const std::string> values;

    Application& application() { return options.applications.back(); }

    int positive_count() const {
        const int count = parse_count(values[0]).value_or(0);
        if (count > 0) return count;
        throw bad_usage(format("%s needs a whole number of at least 1, not \"%s\"", flag.c_str(), values[0].c_str()));
    }

    void set(const std::string& name, const std::string& value) {
        require_parameter_name(name, flag);
        options.settings[canonical_parameter_name(name)] = {value, Setting::Source::command_line, "command line"};
    }

    void tune() {
        for (const std::string& path : split_list(values[0])) {
            ParameterFile file = read_parameter_file(path);
            file.settings.merge(tuned);
            tuned = std::move(file.settings);
            for (const std::string& entry : file.exports) export_variable(application().exports, entry);
        }
    }

    void set_timeout(const std::string& text) {
        char* end = nullptr;
        const double seconds = std::strtod(text.c_str(), &end);
        if (text.empty() || *end != '\0' || !(seconds >= 0 && seconds <= 1e9)) {
            throw bad_usage(format("%s needs a number of seconds, not \"%s\"", flag.c_str(), text.c_str()));
        }
        options.timeout = seconds > 0 ? static_cast<Nanos>(seconds * second) : never;
        options.timeout_text = text;
    }

    void choose_input() {
        if (values[0] != "0" && values[0] != "none") throw bad_usage("--stdin needs 0 or none, not " + values[0]);
        options.first_rank_reads_input = values[0] == "0";
    }

    void choose_fault_tolerance() {
        const std::string kind = lower_case(values[0]);
        const bool is_on = kind == "ulfm" || kind == "mpi" || kind == "yes" || kind == "true";
        if (!is_on && kind != "no" && kind != "false") throw bad_usage("--with-ft needs ulfm or no, not " + values[0]);
        set("mpi_ft_enable", is_on ? "true" : "false");
    }

    void keep_for_prterun() {
        options.for_prterun.push_back("--" + flag.substr(flag.find_first_not_of('-')));
        options.for_prterun.insert(options.for_prterun.end(), values.begin(), values.end());
    }
};

struct Flag {
    const char* names;  // each works with one dash or two
    const char* values; // as the help shows them
    const char* help;
    void (*apply)(Parser&);
};

const Flag flags[] = {
    {"n np c", "N", "start N ranks (default: one for each core or slot)",
     [](Parser& p) { p.application().ranks = p.positive_count(); }},
    {"npernode N ppn", "N", "start N ranks on each host",
     [](Parser& p) { p.set("rmaps_base_mapping_policy", format("ppr:%d:node", p.positive_count())); }},
    {"host H hosts", "LIST", "run on these hosts: a,b or a:4,b:4",
     [](Parser& p) { add_hosts(p.application().hosts, p.values[0]); }},
    {"hostfile machinefile f", "FILE", "run on the hosts in a file",
     [](Parser& p) { add_hostfile(p.application().hosts, p.values[0]); }},
    {"mca gmca", "NAME VALUE", "set a parameter; shunt_info --all lists them",
     [](Parser& p) { p.set(p.values[0], p.values[1]); }},
    {"tune", "FILE", "read parameters and -x options from a file", [](Parser& p) { p.tune(); }},
    {"x", "NAME[=VALUE]", "put a variable in the ranks' environment",
     [](Parser& p) { export_variable(p.application().exports, p.values[0]); }},
    {"wdir wd", "FOLDER", "start the ranks in a folder", [](Parser& p) { p.application().folder = p.values[0]; }},
    {"bind-to", "LEVEL", "none, hwthread, core, l1cache, l2cache, l3cache, numa or package",
     [](Parser& p) { p.set("hwloc_base_binding_policy", p.values[0]); }},
    {"map-by", "POLICY", "slot, node, a LEVEL or ppr:N:LEVEL, any of them with :PE=CORES",
     [](Parser& p) { p.set("rmaps_base_mapping_policy", p.values[0]); }},
    {"report-bindings", "", "print where each rank is bound",
     [](Parser& p) { p.set("hwloc_base_report_bindings", "1"); }},
    {"tag-output", "", "begin each line of output with its rank", [](Parser& p) { p.options.tag_output = true; }},
    {"stdin", "0|none", "which rank reads standard input (default: 0)", [](Parser& p) { p.choose_input(); }},
    {"timeout", "SECONDS", "end the job after so long, with status 124", [](Parser& p) { p.set_timeout(p.values[0]); }},
    {"with-ft", "ulfm|no", "let the job go on when a rank dies (default: no)",
     [](Parser& p) { p.choose_fault_tolerance(); }},
    {"prtemca", "NAME VALUE", "set a parameter of prterun", [](Parser& p) { p.keep_for_prterun(); }},
    {"prefix", "FOLDER", "where prterun or orterun is installed on the other hosts",
     [](Parser& p) { p.keep_for_prterun(); }},
    {"show", "", "print the command that would be handed to another launcher, and stop",
     [](Parser& p) { p.options.show_only = true; }},
    {"oversubscribe", "", "accepted; more ranks than cores are always allowed", [](Parser&) {}},
    {"allow-run-as-root", "", "accepted; root is always allowed", [](Parser&) {}},
    {"version V", "", "print the version", [](Parser& p) { p.options.version = true; }},
    {"help h", "", "print this", [](Parser& p) { p.options.help = true; }},
};

std::string with_dashes(const std::string& name) {
    return (name.size() == 1 || name == "np" ? "-" : "--") + name;
}

const Flag& find_flag(const std::string& written) {
    const std::string name = written.substr(written.starts_with("--") ? 2 : 1);
    std::vector<std::string> known;
    for (const Flag& flag : flags) {
        for (const std::string& spelling : split_list(flag.names, ' ')) {
            if (spelling == name) return flag;
            if (spelling.size() > 1) known.push_back(spelling);
        }
    }
    const std::string nearest = nearest_word(name, known);
    throw bad_usage("there is no option " + written + ". " +
                    (nearest.empty() ? "mpirun --help lists them." : "Did you mean " + with_dashes(nearest) + '?'));
}

// Takes one option, with its values, off the front.
void parse_flag(Parser& parser, std::span<const std::string>& rest) {
    const std::size_t equals = rest[0].find('=');
    parser.flag = rest[0].substr(0, equals);
    const Flag& flag = find_flag(parser.flag);
    const std::size_t wanted = split_list(flag.values, ' ').size();

    std::vector<std::string> values;
    if (equals != std::string::npos) values.push_back(rest[0].substr(equals + 1));
    for (rest = rest.subspan(1); values.size() < wanted && !rest.empty(); rest = rest.subspan(1)) {
        values.push_back(rest[0]);
    }
    if (values.size() != wanted) {
        throw bad_usage(parser.flag + (wanted == 0 ? " takes no value" : " needs " + std::string(flag.values)));
    }
    parser.values = values;
    flag.apply(parser);
}

void parse_application(Parser& parser, std::span<const std::string> rest) {
    parser.options.applications.emplace_back();
    while (!rest.empty() && rest[0].size() > 1 && rest[0][0] == '-') {
        if (rest[0] == "--") {
            rest = rest.subspan(1);
            break;
        }
        parse_flag(parser, rest);
    }
    parser.application().command.assign(rest.begin(), rest.end());
    parser.application().exports.merge(Environment(parser.options.applications.front().exports));
}

void require_programs(const std::vector<Application>& applications) {
    for (const Application& application : applications) {
        if (application.command.empty()) throw bad_usage("no program to run. Try: mpirun -n 2 ./program");
        if (applications.size() > 1 && application.ranks == 0) {
            throw bad_usage("with several programs each needs its own -n, and " + application.command[0] + " has none");
        }
    }
}

} // namespace

Options parse_options(const std::vector<std::string>& arguments) {
    Parser parser;
    if (const char* limit = std::getenv("MPIEXEC_TIMEOUT"); limit != nullptr && *limit != '\0') {
        parser.flag = "MPIEXEC_TIMEOUT";
        parser.set_timeout(limit);
    }
    for (auto start = arguments.begin();;) {
        const auto end = std::find(start, arguments.end(), ":");
        parse_application(parser, {start, end});
        if (end == arguments.end()) break;
        start = end + 1;
    }
    if (!parser.options.help && !parser.options.version) require_programs(parser.options.applications);

    for (const auto& entry : settings_from_environment()) parser.tuned.erase(entry.first);
    for (const auto& entry : parser.options.applications.front().exports) {
        parser.tuned.erase(parameter_in_variable(entry.first));
    }
    parser.options.settings.merge(parser.tuned);
    return std::move(parser.options);
}

void export_listed_variables(Options& options) {
    const std::string delimiter = variable_delimiter.text();
    if (delimiter.size() != 1) variable_delimiter.reject("one character");
    Environment listed;
    for (const std::string& entry : split_list(variable_list.text(), delimiter[0]))
        export_variable(listed, entry, "mca_base_env_list");
    for (Application& application : options.applications) application.exports.merge(Environment(listed));
}

std::string usage() {
    std::string text = "Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n\n";
    for (const Flag& flag : flags) {
        std::vector<std::string> names = split_list(flag.names, ' ');
        names.resize(std::min<std::size_t>(names.size(), 2));
        for (std::string& name : names) name = with_dashes(name);
        text += format("  %-31s %s\n", (join(names, ", ") + ' ' + flag.values).c_str(), flag.help);
    }
    return text;
}

Environment current_environment() {
    Environment environment;
    for (char** entry = environ; *entry != nullptr; ++entry) set_entry(environment, *entry);
    return environment;
}

void set_entry(Environment& environment, std::string_view entry) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos) environment[std::string(entry.substr(0, equals))] = entry.substr(equals + 1);
}

} // namespace shunt::launch
