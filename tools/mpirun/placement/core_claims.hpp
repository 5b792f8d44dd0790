// Keeps jobs that share a host off each other's cores. A claim is the name of an abstract socket, so it ends with its
// process and leaves no file.
#pragma once

#include <hwloc.h>

#include <string>
#include <vector>

#include "framework/util/descriptor.hpp"

namespace shunt::launch {

class CoreClaims {
public:
    // A job whose ranks each claim for themselves has a `job` name, by which they know each other's claims.
    explicit CoreClaims(std::string job = "") : job_(std::move(job)) {}

    // False if somebody has it already.
    bool claim(const hwloc_obj& core);
    bool is_held_by_another_job(const hwloc_obj& core) const;
    void release() { sockets_.clear(); }
    // Leaves the claims to the program that this process is about to become.
    void keep_across_exec() const;

private:
    std::string job_;
    std::vector<Descriptor> sockets_;
};

} // namespace shunt::launch
