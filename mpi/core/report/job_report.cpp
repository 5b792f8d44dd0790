#include "mpi/core/report/job_report.hpp"

#include <cerrno>
#include <utility>

#include "framework/parameter/parameter.hpp"
#include "framework/util/diagnostics.hpp"
#include "mpi/core/report/table.hpp"

namespace shunt::mpi {
namespace {

const Parameter report_parameter{
    {"mpi_report", SHUNT_PARAMETER_BOOLEAN, "false",
     "End the job with a table of its time in MPI by call, imbalance, message sizes and bytes by transport"}};

const Parameter calls_parameter{{"mpi_report_calls", SHUNT_PARAMETER_INTEGER, "10",
                                 "How many MPI functions have a row of their own in that table", 0, 1000}};

std::string merged(const std::string& one, const std::string& other) {
    Summary summary = Summary::decode(one);
    summary.merge(Summary::decode(other));
    return summary.encode();
}

} // namespace

JobReport::JobReport(const ProcessTable& processes)
    : processes_(processes),
      is_wanted_(report_parameter.boolean()),
      most_functions_(static_cast<int>(calls_parameter.integer())) {}

void JobReport::begin_profile() {
    if (std::exchange(is_wanted_, false)) profile_.emplace();
}

JobReport::Reductions& JobReport::end_profile(const overlay::Forest& forest,
                                              const std::vector<bml::DeviceCounters>& devices, pml::Pml& pml,
                                              const std::function<bool(int peer)>& has_left) {
    const std::string figures = take_figures(devices);
    const overlay::Tree* const carrier = figures.empty() ? nullptr : widest_tree_in_job(forest);
    if (!figures.empty() && !carrier && processes_.self() == 0) print(figures);

    const overlay::Reduction::Context context{pml, has_left, merged, [this](const std::string& all) { print(all); }};
    Reductions& reductions = reductions_.emplace_back();
    for (const auto& [id, tree] : forest.trees())
        reductions.try_emplace(id, context, id, &tree == carrier ? figures : "");
    return reductions;
}

std::string JobReport::take_figures(const std::vector<bml::DeviceCounters>& devices) {
    if (!profile_) return "";
    Summary summary = profile_->summary(processes_.self());
    profile_.reset();
    for (const bml::DeviceCounters& device : devices) {
        Summary::Transport& transport = summary.transports[device.name.substr(0, device.name.find(':'))];
        transport.bytes_sent += device.bytes_sent;
        transport.lanes_lost += device.failovers;
    }
    return summary.encode();
}

// A tree that reaches into other jobs will not do, since each job has its own table.
const overlay::Tree* JobReport::widest_tree_in_job(const overlay::Forest& forest) const {
    const overlay::Tree* widest = nullptr;
    for (const auto& [id, tree] : forest.trees()) {
        if ((!widest || tree.size() > widest->size()) && forest.is_within_job(tree.members())) widest = &tree;
    }
    return widest;
}

void JobReport::print(const std::string& figures) const {
    report_untimed(table_of(Summary::decode(figures), program_invocation_short_name, processes_.range_of(0).size,
                            most_functions_));
}

} // namespace shunt::mpi
