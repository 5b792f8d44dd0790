#pragma once

#include <memory>

#include "runtime/job/launched_job.hpp"
#include "runtime/job/pmi/client.hpp"

namespace shunt::pmi {

// The client is that of open_connection(), which the job closes when it ends. Throws Error.
std::unique_ptr<LaunchedJob> join_job(Client& client, Joining joining);

// Tells the other ranks that this process will never join, and ends the job if they wait for it. Throws Error.
void leave_without_joining();

} // namespace shunt::pmi
