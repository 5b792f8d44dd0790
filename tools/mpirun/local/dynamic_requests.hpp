// The part of the PMIx server that lets ranks spawn jobs, and publish and look up names. It is the other end of
// runtime/job/pmix_services.cpp, and passes each request on from PMIx's thread.
#pragma once

#include <pmix_server.h>

#include <span>

#include "runtime/job/launcher_services.hpp"

namespace shunt::launch {

// Fills in the module's callbacks for spawn, job control, lookup and unpublish. Once in a process.
void serve_dynamic_requests(pmix_server_module_t& module, LauncherServices& services);

// For the callback for publish, which has other uses too.
pmix_status_t serve_publication(std::span<const pmix_info_t> info, pmix_op_cbfunc_t done, void* context);

// To another job, at any time.
bool a_rank_has_connected();

} // namespace shunt::launch
