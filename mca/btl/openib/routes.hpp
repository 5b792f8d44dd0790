// The address handles that a port's datagrams need, one for each remote port, made when first wanted and then kept.
// On RoCE the kernel makes one by looking for a neighbour, which takes a second if that port is dead. The job must go
// on meanwhile, so a thread does the waiting.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "mca/btl/openib/adapter.hpp"

namespace shunt::openib {

class Routes {
public:
    explicit Routes(const Adapter& adapter);
    // Waits for searches that are still running.
    ~Routes();

    // Null while the search goes on: ask again later. Throws VerbsError if it failed; the next call then starts anew.
    ibv_ah* find(const Link& link, const Location& to);

private:
    struct Route;
    using Key = std::tuple<Gid, std::uint16_t, std::uint8_t>; // remote GID and LID, local GID index

    const Adapter& adapter_;
    std::map<Key, std::unique_ptr<Route>> routes_;
};

} // namespace shunt::openib
