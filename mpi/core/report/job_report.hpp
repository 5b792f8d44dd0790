#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "mca/bml/counters.hpp"
#include "mpi/core/overlay/reduction.hpp"
#include "mpi/core/report/profile.hpp"

namespace shunt::mpi {

// This rank's part in the report. One that has mpi_report off adds no figures, but passes on those of others.
class JobReport {
public:
    using Reductions = std::map<std::uint64_t, overlay::Reduction>; // by tree

    // Throws Error. It must outlive the PML, as its reductions must.
    explicit JobReport(const ProcessTable& processes);

    // Only the first call does anything.
    void begin_profile();
    // Ends the profile. Returns a reduction for each tree, of which one has this rank's figures. A rank that has met
    // nobody prints its own at once, if it is the job's first.
    Reductions& end_profile(const overlay::Forest& forest, const std::vector<bml::DeviceCounters>& devices,
                            pml::Pml& pml, const std::function<bool(int peer)>& has_left);

private:
    std::string take_figures(const std::vector<bml::DeviceCounters>& devices);
    const overlay::Tree* widest_tree_in_job(const overlay::Forest& forest) const;
    void print(const std::string& figures) const;

    const ProcessTable& processes_;
    bool is_wanted_;
    int most_functions_;
    std::optional<Profile> profile_;
    std::list<Reductions> reductions_; // one set for each time that the rank finishes
};

} // namespace shunt::mpi
