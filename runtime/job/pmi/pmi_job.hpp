#pragma once

#include <memory>

#include "runtime/job/launched_job.hpp"

namespace shunt::pmi {

// Joins through the PMI server that the environment names, and claims the rank. Throws Error.
std::unique_ptr<LaunchedJob> join_job(Joining joining);

// Tells the other ranks that this process will never join, and ends the job if they wait for it. Throws Error.
void leave_without_joining();

} // namespace shunt::pmi
