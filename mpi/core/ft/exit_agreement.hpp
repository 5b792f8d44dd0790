#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>

#include "mpi/core/ft/resilience.hpp"
#include "mpi/core/overlay/reduction.hpp"

namespace shunt::mpi::ft {

// Stands in for overlay::ExitBarrier in a job that survives deaths. It is an agreement in each tree, so whoever leaves
// knows that every survivor has arrived. One that then misses the decision takes those who have left for dead, and
// decides without them.
//
// The agreement also decides whether anybody has a value for the tree's reduction. If so, all whom it found alive take
// part in that, and then agree once more.
class ExitAgreement {
public:
    ExitAgreement(Resilience& resilience, const pml::ob1::Ob1& pml, const ProcessTable& processes)
        : resilience_(resilience), pml_(pml), processes_(processes) {}

    // A process that uses sessions may do this again once it has passed.
    void arrive(const overlay::Forest& forest, std::map<std::uint64_t, overlay::Reduction>& reductions);
    // Does what can be done now, without waiting, and returns whether this rank may leave.
    bool is_passed();

private:
    struct Part {
        std::uint64_t tree;
        PeerList members;
        overlay::Reduction& reduction;
        Agreement agreement{};
        std::optional<overlay::Tree> survivors{}; // while they reduce
    };

    void agree(Part& part, bool wants_reduction);
    bool advance(Part& part);
    void begin_reduction(Part& part);

    Resilience& resilience_;
    const pml::ob1::Ob1& pml_;
    const ProcessTable& processes_;
    std::list<Part> parts_;
    std::map<std::uint64_t, std::uint64_t> times_passed_; // by tree
    Nanos leaves_at_ = never;
};

} // namespace shunt::mpi::ft
