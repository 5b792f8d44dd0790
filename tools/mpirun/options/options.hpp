// mpirun's command line.
#pragma once

#include <string>
#include <vector>

#include "framework/parameter/settings.hpp"
#include "framework/util/clock.hpp"
#include "tools/mpirun/options/environment.hpp"
#include "tools/mpirun/options/hosts.hpp"
#include "tools/mpirun/options/output_options.hpp"

namespace shunt::launch {

// One part of "a : b".
struct Application {
    int ranks = 0; // 0 if the user did not say
    std::vector<std::string> command;
    std::string folder;
    std::vector<Host> hosts;
    Environment exports; // with those of the job, and the first part's -x
    Inheritance inheritance;
    std::vector<std::string> rank_hosts; // the host of each of its ranks, or empty where srun is to choose
};

struct Options {
    std::vector<Application> applications;
    Settings settings; // from the command line and, where the environment is silent, from --tune files
    std::vector<std::string> for_prterun; // --prtemca and --prefix, with their values
    Environment for_starter;              // see starter_plan.hpp
    std::string rankfile;
    std::vector<std::string> rank_slots; // each rank's processors, as the rankfile gives them
    OutputOptions output;
    bool display_map = false;
    bool display_allocation = false;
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

// Adds mca_base_env_list, and what it inherits, to each part's exports. Call it once options.settings are in force.
// Throws Error.
void complete_exports(Options& options);

// The part's own, or else the first's.
const std::vector<Host>& hosts_of(const Options& options, const Application& application);

} // namespace shunt::launch
