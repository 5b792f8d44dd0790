// The address handles that a port's datagrams need, one for each remote port, made when first wanted.
// On RoCE the kernel makes one by looking for a neighbour, which takes a second if that port is dead. The job must go
// on meanwhile, so a thread does the waiting.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "mca/btl/openib/adapter.hpp"

namespace shunt::openib {

class Routes {
public:
    explicit Routes(const Adapter& adapter);
    // Waits for searches that are still running.
    ~Routes();

    // Null while the search goes on: ask again later. Throws VerbsError if it failed; the next call then starts anew.
    ibv_ah* find(const Link& link, const Location& to);

    // A handle holds on to the local GID's place in the table, and to the peer's MAC address as it once was.
    void forget(const Link& link, const Location& to);
    void forget_all();
    // Destroys what was forgotten, without waiting for a search. No send may be outstanding.
    void sweep();

private:
    struct Route;
    using Key = std::tuple<Gid, std::uint16_t, std::uint8_t>; // remote GID and LID, local GID index

    const Adapter& adapter_;
    std::map<Key, std::unique_ptr<Route>> routes_;
    std::vector<std::unique_ptr<Route>> forgotten_;
};

} // namespace shunt::openib
