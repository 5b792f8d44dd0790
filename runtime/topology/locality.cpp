#include "runtime/topology/locality.hpp"

#include <unistd.h>

#include <algorithm>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/topology/topology.hpp"

namespace shunt {
namespace {

bool belongs_to_a_rank(pid_t process) {
    const std::string environment = '\0' + read_kernel_file(format("/proc/%d/environ", process)).value_or("");
    const auto has = [&](const char* entry) {
        return environment.find('\0' + std::string(entry)) != std::string::npos;
    };
    return has("PMIX_RANK=") || has("PMI_RANK=") || has("PMI_ID=");
}

// A bound rank sees only its own share. The launcher's daemon, its first ancestor that is no part of a rank (as a
// wrapper script is), may run wherever the job may.
CpuSet processors_of_the_job() {
    CpuSet processors = CpuSet::affinity_of(0);
    for (pid_t ancestor = getppid(); ancestor > 0;) {
        processors.add(CpuSet::affinity_of(ancestor).get());
        if (!belongs_to_a_rank(ancestor)) break;
        ancestor = parent_and_session_of(ancestor).value_or(ParentAndSession{}).parent;
    }
    return processors;
}

// A container may be allowed less time than its processors have.
bool exceed_the_quota(int local_ranks) {
    const std::vector<std::string> fields = split_list(read_kernel_file("/sys/fs/cgroup/cpu.max").value_or(""), ' ');
    if (fields.size() != 2) return false;
    const std::optional<int> quota = parse_count(fields[0]);
    const std::optional<int> period = parse_count(fields[1]);
    return quota && period && std::int64_t{local_ranks} * *period > *quota;
}

} // namespace

bool outnumber_processors(int local_ranks) {
    if (local_ranks == 1) return false;
    if (exceed_the_quota(local_ranks)) return true;
    return local_ranks > CpuSet::affinity_of(0).count() && local_ranks > processors_of_the_job().count();
}

int ranks_per_processor(int local_ranks) {
    const int processors = std::max(processors_of_the_job().count(), 1);
    return (local_ranks + processors - 1) / processors;
}

int distance_to_device(const std::string& device) {
    const std::string name = device.substr(0, device.find(':')); // without a port or an alias
    const auto processors_near = [&](const char* kind) {
        return read_kernel_file(format("/sys/class/%s/%s/device/local_cpulist", kind, name.c_str())).value_or("");
    };
    const std::string of_adapter = processors_near("infiniband");
    const CpuSet near = CpuSet::parse(of_adapter.empty() ? processors_near("net") : of_adapter);
    const CpuSet mine = CpuSet::affinity_of(0);
    if (near.count() <= 0 || mine.overlaps(near.get())) return 0; // usually, and with no topology to load
    try {
        static const Topology topology;
        return distance_between(topology, mine, near);
    } catch (const Error&) {
        return 1;
    }
}

int distance_between(const Topology& topology, const CpuSet& one, const CpuSet& other) {
    if (one.overlaps(other.get())) return 0;
    for (hwloc_obj_t package : topology.objects(HWLOC_OBJ_PACKAGE)) {
        if (one.overlaps(package->cpuset) && other.overlaps(package->cpuset)) return 1;
    }
    return 2;
}

} // namespace shunt
