// What a rank gets in the same way whether its keeper starts it or, under another launcher, its starter.
#pragma once

#include "framework/util/descriptor.hpp"
#include "tools/mpirun/options/options.hpp"
#include "tools/mpirun/processes/children.hpp"
#include "tools/mpirun/processes/output.hpp"

namespace shunt::launch {

// A size of 0 is unknown, and then so is the rank that goes with it.
struct RankIdentity {
    int job = 1; // in order of starting
    int rank = 0;
    int size = 0;
    int local_rank = 0;
    int local_size = 0;
};

// Sets SHUNT_RANK and its kin.
void name_rank(const RankIdentity& identity, Environment& environment);

// The ends that a rank writes to. Where one is empty, the rank inherits that stream.
struct RankStreams {
    Descriptor output;
    Descriptor errors;
    bool are_merged = false;

    // With the tags and the files that the options ask for. Throws Error.
    static RankStreams open(Forwarder& forwarder, const OutputOptions& options, const RankIdentity& identity);
    void give_to(Child& child) const;
};

} // namespace shunt::launch
