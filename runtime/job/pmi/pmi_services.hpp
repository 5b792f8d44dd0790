#pragma once

#include <memory>

#include "runtime/job/launcher_services.hpp"
#include "runtime/job/pmi/client_thread.hpp"

namespace shunt::pmi {

// The launcher keeps the names. It does not spawn, since PMI can neither tell that a spawned job has failed nor end
// one. Instead, a rank spawns on its own host, as a program without a launcher does.
std::unique_ptr<LauncherServices> make_services(ClientThread& thread, const std::string& job);

} // namespace shunt::pmi
