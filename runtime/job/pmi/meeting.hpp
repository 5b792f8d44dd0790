// What the ranks of a job tell each other through PMI. Each call runs on the client's thread, and throws Error.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/job/pmi/client_thread.hpp"
#include "runtime/job/pmi/process_mapping.hpp"

namespace shunt::pmi {

// Several jobs may share a name service, so the key has the job in it.
std::string key_for(const Client& client, const std::string& subject, int rank);

// Waits for all ranks, and has rank 0 compare their hosts. Ranks that share a host in `known` still do.
ProcessMapping gather_mapping(Client& client, const std::string& own_host, const std::optional<ProcessMapping>& known);

// If a rank exits without having joined, the launchers leave the others waiting in the barrier for ever, and a rank
// that waits there can ask nothing. So that rank, and a few of those that are about to wait, each publish a name and
// then look for the other's. Whichever is later finds it.
// Returns whether others wait for this rank.
bool declare_absence(Client& client);
// Returns a rank that is absent.
std::optional<int> declare_wait_for_all(Client& client);
bool is_absent(Client& client, int rank);

// PMI's barrier is for the whole job, so fewer ranks meet in the name service. The first of them waits for a name from
// each other, and then publishes the one for which those wait. `occasion` tells apart the meetings of the same ranks.
// Any thread may call this.
void start_partial_barrier(ClientThread& thread, std::vector<int> ranks, int occasion, std::function<void(bool)> done);

} // namespace shunt::pmi
