#include "framework/component/validation.hpp"

#include <unistd.h>

#include <algorithm>

#include "framework/component/components.hpp"
#include "framework/parameter/parameter.hpp"
#include "framework/util/text.hpp"

namespace shunt {
namespace {

const Parameter show_parameters(
    {"mpi_show_mca_params", SHUNT_PARAMETER_TEXT, "",
     "Has rank 0 print parameters as the job starts: all, or a list of their sources among default, file, enviro "
     "(which includes the command line) and api."});

bool contains(const std::vector<std::string>& words, std::string_view word) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

std::vector<std::string> declared_names() {
    std::vector<std::string> names;
    for (const shunt_parameter& parameter : declared_parameters()) names.emplace_back(parameter.name);
    return names;
}

// Such as btl_sm_single_copy for btl_sm_single_copy_mechanism. A framework's or a component's name is too short.
std::string name_that_begins(const std::string& name) {
    std::string longest;
    for (const std::string& declared : declared_names()) {
        if (std::ranges::count(declared, '_') >= 2 && name.starts_with(declared + '_')) longest = declared;
    }
    return longest;
}

std::string unknown_parameter(const std::string& name, const Setting& setting) {
    all_components();
    std::string nearest = nearest_word(name, declared_names());
    if (nearest.empty()) nearest = name_that_begins(name);
    // The user may have written it with Open MPI's name for that transport, and would not know it by this one.
    const bool is_of_sm = name.starts_with("btl_sm_");
    const std::string alias = is_of_sm ? ", which is Shunt's name for btl_vader_" + name.substr(7) : "";
    const std::string listing = is_of_sm ? "shunt_info --param btl sm" : "shunt_info --all";
    return format("ignoring the unknown parameter %s (%s)%s. ", name.c_str(), setting.origin.c_str(), alias.c_str()) +
           (nearest.empty() ? listing + " lists those there are." : "Did you mean " + nearest + '?');
}

// Leaving out what is not installed is common and harmless, so only a near miss is worth a word.
void check_exclusions(const std::string& framework, std::vector<std::string>& warnings) {
    const Selection selection = selection_of(framework);
    if (!selection.excludes || selection.names.empty()) return;
    const std::vector<std::string> installed = component_names(framework);
    for (const std::string& name : selection.names) {
        const std::string nearest = nearest_word(name, installed);
        if (nearest.empty() || nearest == name || contains(selection.names, nearest)) continue;
        warnings.push_back(format("there is no %s component %s to leave out (%s). Did you mean %s?", framework.c_str(),
                                  name.c_str(), parameter_setting(framework).origin.c_str(), nearest.c_str()));
    }
}

// What selection_of() passed over in a setting that was probably meant for Open MPI.
void check_foreign_choice(const std::string& framework, std::vector<std::string>& warnings) {
    const std::string_view text = trim(parameter_text(framework));
    std::vector<std::string> asked = split_list(text);
    const std::vector<std::string> kept = selection_of(framework).names;
    if (text.starts_with('^') || asked.size() == kept.size()) return;
    std::erase_if(asked, [&](const std::string& name) { return contains(kept, name); });
    const std::string origin = parameter_setting(framework).origin, variable = "OMPI_MCA_" + framework;
    const std::string place =
        origin.ends_with(variable) ? variable : "the parameter " + framework + " (" + origin + ')';
    warnings.push_back(format("ignoring %s in %s: Shunt's %s components are %s", join(asked, ", ").c_str(),
                              place.c_str(), framework.c_str(), join(component_names(framework), ", ").c_str()));
}

// Some of mpirun's own parameters are in the launchers' families, where an unknown name is otherwise no mistake.
bool is_for_another_launcher(const std::string& name, const Setting& setting) {
    if (!is_launcher_parameter(name)) return false;
    if (setting.origin.starts_with("environment OMPI_MCA_")) return true;
    return !is_launcher_parameter(nearest_word(name, declared_names()));
}

const char* word_for(Setting::Source source) {
    switch (source) {
    case Setting::Source::default_value: return "default";
    case Setting::Source::file: return "file";
    case Setting::Source::override: return "api";
    default: return "enviro";
    }
}

std::vector<std::string> sources_to_show() {
    std::vector<std::string> all = {"default", "file", "enviro", "api"};
    std::vector<std::string> sources = split_list(lower_case(show_parameters.text()));
    if (contains(sources, "all") || contains(sources, "1")) return all;
    if (contains(sources, "none") || contains(sources, "0")) return {};
    for (std::string& source : sources) {
        if (source == "env" || source == "environment") source = "enviro";
        if (!contains(all, source)) show_parameters.reject("all, none, or a list among " + join(all, ", "));
    }
    return sources;
}

} // namespace

bool is_launcher_parameter(const std::string& name) {
    constexpr const char* families[] = {"cpu_type",
                                        "dstore",
                                        "errmgr",
                                        "ess",
                                        "grpcomm",
                                        "hwloc",
                                        "initial_wdir",
                                        "iof",
                                        "mca_base_env_list_internal",
                                        "mca_base_envar_file_prefix",
                                        "mca_base_component_show_load_errors",
                                        "mpi_oversubscribe",
                                        "mpi_yield_when_idle",
                                        "num_procs",
                                        "odls",
                                        "oob",
                                        "opal",
                                        "orte",
                                        "plm",
                                        "pmix",
                                        "prte",
                                        "ras",
                                        "regx",
                                        "rmaps",
                                        "rml",
                                        "routed",
                                        "rtc",
                                        "schizo",
                                        "shmem",
                                        "state"};
    return std::any_of(std::begin(families), std::end(families), [&](const char* family) {
        return name == family || name.starts_with(std::string(family) + '_');
    });
}

void check_declared_parameters() {
    for (const auto& setting : user_settings()) load_component_of_parameter(setting.first);
    for (const shunt_parameter& parameter : declared_parameters()) check_parameter(parameter);
    for (const std::string& framework : framework_names()) selection_of(framework);
    sources_to_show();
}

std::vector<std::string> warnings_about_settings() {
    std::vector<std::string> warnings;
    for (const auto& [name, setting] : user_settings()) {
        if (contains(declared_names(), name) || is_for_another_launcher(name, setting)) continue;
        load_component_of_parameter(name);
        if (!contains(declared_names(), name)) warnings.push_back(unknown_parameter(name, setting));
    }
    for (const std::string& framework : framework_names()) {
        check_exclusions(framework, warnings);
        check_foreign_choice(framework, warnings);
    }
    for (const std::string& folder : split_list(parameter_text("mca_base_component_path"), ':')) {
        if (access(folder.c_str(), R_OK | X_OK) == 0) continue;
        warnings.push_back(format("cannot look for plugins in %s, which mca_base_component_path names: %s",
                                  folder.c_str(), error_text(errno).c_str()));
    }
    return warnings;
}

std::vector<std::string> parameters_to_show() {
    const std::vector<std::string> sources = sources_to_show();
    if (sources.empty()) return {};
    all_components();
    std::vector<std::string> lines;
    for (const std::string& name : declared_names()) {
        const Setting setting = parameter_setting(name);
        if (!contains(sources, word_for(setting.source))) continue;
        lines.push_back(format("%s=%s (%s)", name.c_str(), setting.value.c_str(), setting.origin.c_str()));
    }
    return lines;
}

} // namespace shunt
