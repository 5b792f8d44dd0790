#include "tools/mpirun/options/flags.hpp"

#include <algorithm>
#include <cstdlib>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

Error bad_usage(const std::string& message) {
    return {Status::bad_input, message};
}

// One option as it was written.
struct Use {
    CommandLine& line;
    std::string flag;
    std::vector<std::string> values;

    Options& options() { return line.options; }
    Application& application() { return line.part.application; }

    int positive_count() const {
        const int count = parse_count(values[0]).value_or(0);
        if (count > 0) return count;
        throw bad_usage(format("%s needs a whole number of at least 1, not \"%s\"", flag.c_str(), values[0].c_str()));
    }

    const std::string& path() const {
        if (values[0].empty()) throw bad_usage(flag + " needs the name of a file");
        return values[0];
    }

    void set(const std::string& name, const std::string& value) {
        require_parameter_name(name, flag);
        options().settings[canonical_parameter_name(name)] = {value, Setting::Source::command_line, "command line"};
    }

    void tune() {
        for (const std::string& path : split_list(values[0])) {
            ParameterFile file = read_parameter_file(path);
            file.settings.merge(line.tuned);
            line.tuned = std::move(file.settings);
            for (const std::string& entry : file.exports) export_variable(application().exports, entry);
        }
    }

    void assign(Environment& variables) const { export_variable(variables, join(values, "="), flag); }

    Inheritance listed() const { return {Inheritance::Kind::listed, split_list(values[0])}; }

    void place_on_each_host() {
        const std::string count = lower_case(values[0]);
        line.more_mapping += count == "all"        ? ":ppr:1:hwthread"
                             : count == "allcores" ? ":ppr:1:core"
                                                   : format(":ppr:%d:node", positive_count());
    }

    void place_on_each_package() {
        line.more_mapping += format(":ppr:%d:package", positive_count());
        line.usual_binding = "package";
    }

    void choose_mapping() {
        constexpr std::string_view rankfile = "rankfile:file=";
        if (!lower_case(values[0]).starts_with(rankfile)) return set("rmaps_base_mapping_policy", values[0]);
        values[0].erase(0, rankfile.size());
        options().rankfile = path();
    }

    void display(const std::string& list) {
        for (const std::string& item : split_list(lower_case(list))) {
            if (item == "map") options().display_map = true;
            if (item == "map" || item == "bind" || item == "bindings") {
                set("hwloc_base_report_bindings", "1");
            } else if (item == "alloc" || item == "allocation") {
                options().display_allocation = true;
            } else {
                throw bad_usage(flag + " needs a list of map, allocation and bindings, not " + item);
            }
        }
    }

    void choose_input() {
        if (values[0] != "0" && values[0] != "none") throw bad_usage("--stdin needs 0 or none, not " + values[0]);
        options().first_rank_reads_input = values[0] == "0";
    }

    void choose_fault_tolerance() {
        const std::string kind = lower_case(values[0]);
        const bool is_on = kind == "ulfm" || kind == "mpi" || kind == "yes" || kind == "true";
        if (!is_on && kind != "no" && kind != "false") throw bad_usage("--with-ft needs ulfm or no, not " + values[0]);
        set("mpi_ft_enable", is_on ? "true" : "false");
    }

    void keep_for_prterun() {
        std::vector<std::string>& words = options().for_prterun;
        words.push_back("--" + flag.substr(flag.find_first_not_of('-')));
        words.insert(words.end(), values.begin(), values.end());
    }
};

struct Flag {
    const char* names;  // each works with one dash or two
    const char* values; // as the help shows them
    const char* help;
    void (*apply)(Use&);
    bool is_assignment = false; // NAME=VALUE may stand for its two values
};

const Flag flags[] = {
    {"n np c", "N", "start N ranks (default: one for each core or slot)",
     [](Use& u) { u.application().ranks = u.positive_count(); }},
    {"host H hosts", "LIST", "run on these hosts: a,b or a:4,b:4",
     [](Use& u) { add_hosts(u.application().hosts, u.values[0]); }},
    {"hostfile machinefile f", "FILE", "run on the hosts in a file",
     [](Use& u) { add_hostfile(u.application().hosts, u.values[0]); }},
    {"app configfile", "FILE", "read the parts of the job from a file, one to a line",
     [](Use& u) { u.line.part.file = u.path(); }},
    {"wdir wd", "FOLDER", "start the ranks in a folder", [](Use& u) { u.application().folder = u.values[0]; }},
    {"mca gmca", "NAME VALUE", "set a parameter; shunt_info --all lists them",
     [](Use& u) { u.set(u.values[0], u.values[1]); }},
    {"tune", "FILE", "read parameters and -x options from a file", [](Use& u) { u.tune(); }},

    {"x", "NAME[=VALUE]", "put a variable in the ranks' environment",
     [](Use& u) { export_variable(u.application().exports, u.values[0]); }},
    {"genv", "NAME VALUE", "set a variable for every part", [](Use& u) { u.assign(u.line.job_variables); }, true},
    {"genvall", "", "pass all of mpirun's variables to every part, on every host",
     [](Use& u) { u.line.job_inheritance = {Inheritance::Kind::all}; }},
    {"genvlist", "NAMES", "pass only these", [](Use& u) { u.line.job_inheritance = u.listed(); }},
    {"genvnone", "", "pass none", [](Use& u) { u.line.job_inheritance = {Inheritance::Kind::listed}; }},
    {"env", "NAME VALUE", "set a variable for this part alone", [](Use& u) { u.assign(u.line.part.own_variables); },
     true},
    {"envall", "", "pass all of mpirun's variables to this part, on every host",
     [](Use& u) { u.application().inheritance = {Inheritance::Kind::all}; }},
    {"envlist", "NAMES", "pass only these", [](Use& u) { u.application().inheritance = u.listed(); }},
    {"envnone", "", "pass none", [](Use& u) { u.application().inheritance = {Inheritance::Kind::listed}; }},

    {"npernode ppn N perhost grr", "N", "start N ranks on each host", [](Use& u) { u.place_on_each_host(); }},
    {"pernode rr", "", "start one rank on each host", [](Use& u) { u.line.more_mapping += ":ppr:1:node"; }},
    {"npersocket", "N", "start N ranks on each package, bound to it", [](Use& u) { u.place_on_each_package(); }},
    {"map-by", "POLICY", "slot, node, a LEVEL or ppr:N:LEVEL, any of them with :PE=CORES",
     [](Use& u) { u.choose_mapping(); }},
    {"rank-by", "POLICY", "number the ranks by slot, node, fill, span or a LEVEL",
     [](Use& u) { u.set("rmaps_base_ranking_policy", u.values[0]); }},
    {"bind-to", "LEVEL", "none, hwthread, core, l1cache, l2cache, l3cache, numa or package",
     [](Use& u) { u.set("hwloc_base_binding_policy", u.values[0]); }},
    {"cpus-per-proc cpus-per-rank", "N", "give N cores to each rank",
     [](Use& u) { u.line.more_mapping += format(":PE=%d", u.positive_count()); }},
    {"cpu-set cpu-list", "LIST", "use only these cores of each host, as in 0,2-3",
     [](Use& u) { u.set("hwloc_base_cpu_list", u.values[0]); }},
    {"use-hwthread-cpus", "", "count hardware threads in place of cores",
     [](Use& u) { u.set("hwloc_base_use_hwthreads_as_cpus", "1"); }},
    {"rankfile rf", "FILE", "take each rank's host and cores from a file",
     [](Use& u) { u.options().rankfile = u.path(); }},
    {"report-bindings", "", "print where each rank is bound", [](Use& u) { u.display("bindings"); }},
    {"display-map", "", "print each rank's host and program, and its binding", [](Use& u) { u.display("map"); }},
    {"display-allocation", "", "print the hosts and their slots", [](Use& u) { u.display("allocation"); }},
    {"display", "LIST", "any of map, allocation and bindings", [](Use& u) { u.display(u.values[0]); }},

    {"tag-output", "", "begin each line of output with [JOB,RANK]<STREAM>:",
     [](Use& u) { u.options().output.tag = OutputOptions::Tag::full; }},
    {"l prepend-rank", "", "begin each line of output with [RANK]",
     [](Use& u) { u.options().output.tag = OutputOptions::Tag::rank; }},
    {"timestamp-output", "", "begin each line of output with the time",
     [](Use& u) { u.options().output.timestamp = true; }},
    {"merge-stderr-to-stdout", "", "send the ranks' standard error to their standard output",
     [](Use& u) { u.options().output.merge = true; }},
    {"output-filename", "FOLDER", "copy the output to FOLDER/JOB/rank.RANK/stdout and stderr",
     [](Use& u) { u.options().output.add_directory(u.values[0]); }},
    {"output", "LIST", "any of tag, timestamp, merge, dir=FOLDER and file=PREFIX",
     [](Use& u) { u.options().output.add_directives(u.values[0]); }},
    {"q quiet", "", "do not say why a job failed", [](Use& u) { u.options().quiet = true; }},
    {"stdin", "0|none", "which rank reads standard input (default: 0)", [](Use& u) { u.choose_input(); }},

    {"timeout", "SECONDS", "end the job after so long, with status 124",
     [](Use& u) { set_timeout(u.options(), u.values[0], u.flag); }},
    {"with-ft", "ulfm|no", "let the job go on when a rank dies (default: no)",
     [](Use& u) { u.choose_fault_tolerance(); }},
    {"prtemca", "NAME VALUE", "set a parameter of prterun", [](Use& u) { u.keep_for_prterun(); }},
    {"prefix", "FOLDER", "where prterun or orterun is installed on the other hosts",
     [](Use& u) { u.keep_for_prterun(); }},
    {"show", "", "print the command that would be handed to another launcher, and stop",
     [](Use& u) { u.options().show_only = true; }},
    {"oversubscribe", "", "accepted; more ranks than cores are always allowed", [](Use&) {}},
    {"allow-run-as-root", "", "accepted; root is always allowed", [](Use&) {}},
    {"version V", "", "print the version", [](Use& u) { u.options().version = true; }},
    {"help h", "", "print this", [](Use& u) { u.options().help = true; }},
};

std::string with_dashes(const std::string& name) {
    return (name.size() <= 3 && name != "mca" && name != "app" ? "-" : "--") + name;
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

} // namespace

void parse_flag(CommandLine& line, std::span<const std::string>& rest) {
    const std::size_t equals = rest[0].find('=');
    Use use{line, rest[0].substr(0, equals), {}};
    const Flag& flag = find_flag(use.flag);
    const auto wanted = [&] {
        const bool in_one = flag.is_assignment && !use.values.empty() && use.values[0].find('=') != std::string::npos;
        return in_one ? 1 : split_list(flag.values, ' ').size();
    };

    if (equals != std::string::npos) use.values.push_back(rest[0].substr(equals + 1));
    for (rest = rest.subspan(1); use.values.size() < wanted() && !rest.empty(); rest = rest.subspan(1)) {
        use.values.push_back(rest[0]);
    }
    if (use.values.size() != wanted()) {
        throw bad_usage(use.flag + (wanted() == 0 ? " takes no value" : " needs " + std::string(flag.values)));
    }
    flag.apply(use);
}

void set_timeout(Options& options, const std::string& text, const std::string& asker) {
    char* end = nullptr;
    const double seconds = std::strtod(text.c_str(), &end);
    if (text.empty() || *end != '\0' || !(seconds >= 0 && seconds <= 1e9)) {
        throw bad_usage(format("%s needs a number of seconds, not \"%s\"", asker.c_str(), text.c_str()));
    }
    options.timeout = seconds > 0 ? static_cast<Nanos>(seconds * second) : never;
    options.timeout_text = text;
}

std::string usage() {
    std::string text = "Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n\n";
    for (const Flag& flag : flags) {
        std::vector<std::string> names = split_list(flag.names, ' ');
        names.resize(std::min<std::size_t>(names.size(), 2));
        for (std::string& name : names) name = with_dashes(name);
        text += format("  %-35s %s\n", (join(names, ", ") + ' ' + flag.values).c_str(), flag.help);
    }
    return text;
}

} // namespace shunt::launch
