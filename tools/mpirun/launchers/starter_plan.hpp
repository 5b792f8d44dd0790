// What mpirun tells the starters. It travels in variables, which every launcher carries without reading them:
//
//   SHUNT_MPIRUN_RANK_IN    PMIX_RANK       the launcher's variable that has the rank
//   SHUNT_MPIRUN_JOB        5f3a9c          a name for the job's claims on cores
//   SHUNT_MPIRUN_HOSTS      0:2:4,0:1:1     runs of FIRST_HOST:HOSTS:RANKS_ON_EACH; not set if srun chooses the hosts
//   SHUNT_MPIRUN_PARTS      8:2,1:1         RANKS:THREADS of each part; the last has all the ranks that are left
//   SHUNT_MPIRUN_SLOTS      0:0-1/1:*       each rank's slot= from a rankfile
//   SHUNT_MPIRUN_WITHHOLD   A,B             one part's variables that the program must not get
//   SHUNT_MPIRUN_PRELOAD    libp.so         one part's LD_PRELOAD, which is for the program and not for the starter
//   SHUNT_MPIRUN_TASK       map             something more to do, or with "survey" something else
//   SHUNT_MPIRUN_INPUT      none            rank 0 is to have no standard input either
//   SHUNT_START_OUTPUT      100011          OutputOptions::encode()
//
// A value that is too long for one variable continues in NAME_1, NAME_2 and so on.
// The placement is in the parameters, which travel as they do for the ranks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/placement/binding.hpp"
#include "tools/mpirun/processes/rank.hpp"

namespace shunt::launch {

enum class StarterTask : std::uint8_t {
    run,
    map,    // print this rank's line of --display-map first
    survey, // print what the host has to offer, and run nothing
};

// Sets options.for_starter, and adds to each part's exports. `usual_threads` is for parts without OMP_NUM_THREADS.
void plan_starters(Options& options, const std::string& rank_variable, StarterTask task, int usual_threads = 1);

// One rank's share of the plan.
struct RankPlan {
    RankIdentity identity;
    StarterTask task = StarterTask::run;
    std::string job;
    int part = -1;               // of "a : b", or -1 if the launcher knows best
    std::vector<Demand> demands; // of the ranks on this host; none for a spawned process, which is not bound
    bool reads_input = false;
    OutputOptions output;

    // Takes the plan out of the environment, along with what is to be withheld. Throws Error.
    static RankPlan take_from(Environment& environment);
};

} // namespace shunt::launch
