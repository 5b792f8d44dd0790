#pragma once

#include <memory>

#include "runtime/job/launched_job.hpp"

namespace shunt {

// The job of one that a process is when no launcher started it.
std::unique_ptr<LaunchedJob> make_singleton_job();

// Those of a coordinator on this host, which is started when it is first needed. `job` is the caller's.
std::unique_ptr<LauncherServices> make_services_on_demand(const std::string& job);

} // namespace shunt
