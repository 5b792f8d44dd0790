// This process's one connection to its launcher. It outlives an error, because Hydra kills the job as soon as it
// closes, and the message would be lost. An exit while it is open ends the job.
#pragma once

#include "runtime/job/pmi/client.hpp"

namespace shunt::pmi {

// Removes PMI_FD and PMI_PORT, so that it shows when a launcher that this rank starts sets them again. Throws Error.
Client& open_connection();
void close_connection();

// Ends the job with that exit status. It returns only if no connection is open.
void abort_job(int status);

} // namespace shunt::pmi
