// mpirun is several processes. The one that the user started is the coordinator. For each job, the first and every one
// that is spawned, it forks a keeper, which has the job's PMIx server and supervises its ranks:
//
//   coordinator -+- keeper --- ranks of the first job
//                +- keeper --- ranks of a spawned job
//
// So all that a job has cost, inside PMIx too, goes with its keeper. The coordinator relays signals to the keepers,
// holds the name service, and knows which jobs are connected. If it is killed, each keeper ends its job. If a keeper is
// killed, the coordinator ends that job's processes.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/job/launcher_services.hpp"
#include "tools/mpirun/processes/supervisor.hpp"

namespace shunt::launch {

// What a keeper gets from the coordinator.
struct Assignment {
    std::string job;
    int number = 1;                      // in order of starting
    std::optional<SpawnRequest> spawned; // nothing for the job on the command line
    Descriptor lifeline;                 // brings Notices, and closes when the coordinator dies
    Descriptor requests;                 // for a CoordinatorClient
};

// Runs in the keeper, and returns the job's exit status.
using Keep = std::function<int(Assignment)>;

// Both return once every job has ended, with the exit status of the first that failed.
int coordinate_first_job(Children children, const Keep& keep);
// For a program that was started without a launcher, and holds the other end of `requests`.
int coordinate_for(const std::string& job, Descriptor requests, const Keep& keep);

} // namespace shunt::launch
