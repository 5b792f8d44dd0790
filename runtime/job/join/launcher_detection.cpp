#include "runtime/job/join/launcher_detection.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/pmi/client.hpp"

namespace shunt {
namespace {

constexpr char claim_variable[] = "SHUNT_RANK_TAKEN";

constexpr const char* pmix_variables[] = {"PMIX_NAMESPACE", "PMIX_RANK"};
constexpr const char* pmi_variables[] = {"PMI_FD", "PMI_PORT", "PMI_ID", "PMI_SIZE"};
constexpr const char* other_variables[] = {"MPI_LOCALNRANKS", "SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS", "ALPS_APP_PE"};

bool is_set(const char* variable) {
    return !environment_variable(variable).empty();
}

int count_in(const char* variable) {
    return parse_count(environment_variable(variable)).value_or(0);
}

// A new launcher changes it.
std::string place_in_job() {
    std::string text;
    for (const std::span<const char* const> names :
         {std::span<const char* const>(pmix_variables), {pmi_variables}, {other_variables}}) {
        for (const char* name : names) text += environment_variable(name) + ' ';
    }
    return text;
}

bool is_claimed_by_an_ancestor() {
    const std::string claim = environment_variable(claim_variable), place = place_in_job();
    return claim.starts_with(place) && claim != place + std::to_string(getpid());
}

bool has_our_values(const std::string& environment, std::span<const char* const> names) {
    return std::ranges::all_of(names, [&](const char* name) {
        const std::string entry = '\0' + (name + ('=' + environment_variable(name))) + '\0';
        return !is_set(name) || ('\0' + environment).find(entry) != std::string::npos;
    });
}

// The launcher is the first ancestor that lacks some of this process's variables. If it lacks those of both interfaces,
// as a daemon on another host does, then one set has come from the command that asked it for the job.
bool is_pmi_the_inner_launcher() {
    pid_t ancestor = getppid();
    for (; ancestor > 0; ancestor = parent_and_session_of(ancestor).value_or(ParentAndSession{}).parent) {
        const std::string environment = read_kernel_file(format("/proc/%d/environ", ancestor)).value_or("");
        const bool has_pmix = has_our_values(environment, pmix_variables);
        if (has_pmix != has_our_values(environment, pmi_variables)) return has_pmix;
        if (!has_pmix) break;
    }
    return pmi::inherited_socket() ||
           read_kernel_file(format("/proc/%d/comm", ancestor)).value_or("").starts_with("hydra");
}

// Running each process as a job of its own would give wrong results in silence.
void refuse_other_launchers() {
    const auto refuse = [](const char* launcher, const char* remedy) {
        throw Error(
            Status::bad_input,
            format("this process was started by %s, which offers it neither PMIx nor PMI. %s", launcher, remedy));
    };
    constexpr char use_another[] = "Use Shunt's mpirun, or prterun, orterun, Hydra or srun.";
    if (count_in("MPI_LOCALNRANKS") == 0 && count_in("SLURM_STEP_NUM_TASKS") > 1 && is_set("SLURM_PROCID"))
        refuse("srun", "Use srun --mpi=pmix, srun --mpi=pmi2, or Shunt's mpirun.");
    if (count_in("PMI_SIZE") > 1 || count_in("MPI_LOCALNRANKS") > 1 || is_set("PMI_ID"))
        refuse("a launcher that is like Hydra", "It must set PMI_FD or PMI_PORT.");
    if (count_in("OMPI_COMM_WORLD_SIZE") > 1 && count_in("MPI_LOCALNRANKS") == 0)
        refuse("an old Open MPI launcher", use_another);
    if (count_in("ALPS_APP_PE") > 0) refuse("aprun", use_another);
}

} // namespace

LauncherInterface offered_interface() {
    const bool has_pmi = is_set("PMI_FD") || is_set("PMI_PORT");
    if (is_set("PMIX_NAMESPACE") && !(has_pmi && is_pmi_the_inner_launcher())) return LauncherInterface::pmix;
    // The socket serves one program. A single task has no need of it, and is often a shell that runs many.
    if (has_pmi && !(is_set("PMI_FD") && count_in("PMI_SIZE") == 1)) return LauncherInterface::pmi;
    return LauncherInterface::none;
}

LauncherInterface detect_launcher() {
    if (is_claimed_by_an_ancestor()) return LauncherInterface::none;
    const LauncherInterface launcher = offered_interface();
    if (launcher == LauncherInterface::none) refuse_other_launchers();
    return launcher;
}

void claim_rank() {
    const std::string claim = place_in_job() + std::to_string(getpid());
    if (environment_variable(claim_variable) != claim) setenv(claim_variable, claim.c_str(), 1);
}

bool is_rank_claimed() {
    return environment_variable(claim_variable).starts_with(place_in_job());
}

} // namespace shunt
