// mpirun's command line.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/parameter/settings.hpp"
#include "framework/util/clock.hpp"
#include "tools/mpirun/options/hosts.hpp"

namespace shunt::launch {

using Environment = std::map<std::string, std::string>;

// One part of "a : b".
struct Application {
    int ranks = 0; // 0 if the user did not say
    std::vector<std::string> command;
    std::string folder;
    std::vector<Host> hosts;
    Environment exports;                 // the first part's are in every part's
    std::vector<std::string> rank_hosts; // the host of each of its ranks, or empty where the launcher is to choose
};

struct Options {
    std::vector<Application> applications;
    Settings settings; // from the command line and, where the environment is silent, from --tune files
    std::vector<std::string> for_prterun; // --prtemca and --prefix, with their values
    bool tag_output = false;
    bool quiet = false;
    bool first_rank_reads_input = true;
    Nanos timeout = never;
    std::string timeout_text;
    bool show_only = false;
    bool help = false;
    bool version = false;
};

// Throws Error.
Options parse_options(const std::vector<std::string>& arguments);

// Adds mca_base_env_list to each part's exports. Call it once options.settings are in force. Throws Error.
void export_listed_variables(Options& options);

std::string usage();

Environment current_environment();
// Takes NAME=VALUE.
void set_entry(Environment& environment, std::string_view entry);

} // namespace shunt::launch
