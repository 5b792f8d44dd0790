#pragma once

#include "framework/descriptor.hpp"
#include "runtime/mpirun/options.hpp"

namespace shunt::launch {

// Runs the job on this host, from the keeper, and returns its exit status.
int run_on_this_host(const Options& options, Descriptor lifeline);

} // namespace shunt::launch
