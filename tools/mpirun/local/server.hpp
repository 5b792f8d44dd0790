// The PMIx server that mpirun embeds for a job on one host.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/job/launcher_services.hpp"
#include "runtime/topology/topology.hpp"
#include "tools/mpirun/options/options.hpp"

namespace shunt::launch {

// One to a process, for the rest of its life: it keeps no files, so there is nothing to shut down.
class Server {
public:
    struct News {
        enum class Kind : std::uint8_t { joined, left, aborted, waits, stands };
        Kind kind;
        int rank;
        int value; // the status of an abort, a Standing, or the rank that is waited for, with -1 for all
    };

    // `applications` has each rank's part of "a : b". The ranks' requests to spawn, publish and look up go to
    // `services`, from PMIx's thread. That and the topology must outlive the server. Throws Error.
    Server(const Topology& topology, std::string job, const std::vector<int>& applications, int universe_size,
           LauncherServices& services);

    // Adds what the rank needs in order to connect.
    void admit(int rank, Environment& environment) const;

    // Tells every rank that goes on.
    static void announce_death(const std::string& job, int rank);

    // Readable when there is news.
    static int descriptor();
    // A rank's call returns only after its news is here.
    static std::vector<News> take_news();

private:
    void register_job(const std::vector<int>& applications, int universe_size) const;

    std::string job_;
};

} // namespace shunt::launch
