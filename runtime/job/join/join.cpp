// The members of LaunchedJob that choose among its subclasses.
#include <stdio_ext.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "framework/component/validation.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/crash.hpp"
#include "runtime/job/join/launcher_detection.hpp"
#include "runtime/job/launched_job.hpp"
#include "runtime/job/pmi/connection.hpp"
#include "runtime/job/pmi/pmi_job.hpp"
#include "runtime/job/pmix_job.hpp"
#include "runtime/job/singleton.hpp"
#include "runtime/job/starter.hpp"

namespace shunt {
namespace {

std::unique_ptr<LaunchedJob> join_through(LauncherInterface launcher, Joining joining) {
    if (launcher == LauncherInterface::none) return make_singleton_job();
    if (launcher == LauncherInterface::pmi) {
        pmi::Client& client = pmi::open_connection();
        claim_rank();
        return pmi::join_job(client, joining);
    }
    claim_rank();
    return join_pmix_job();
}

// Under a launcher the output is a pipe, so stdio would hold lines back, and lose them if another rank failed.
void buffer_output_by_line() {
    const bool unbuffered = __fbufsize(stdout) == 1;
    if (unbuffered || __flbf(stdout) != 0) return;
    std::fflush(stdout);
    setvbuf(stdout, nullptr, _IOLBF, 0);
}

void validate_settings(const Identity& identity) {
    try {
        check_declared_parameters();
    } catch (const Error&) {
        // Every rank has this error. One for each host reports it, and the job's end spares the user the others.
        if (identity.local_rank != 0) sleep(2);
        throw;
    }
    static bool validated = false;
    if (identity.rank != 0 || std::exchange(validated, true)) return;
    for (const std::string& warning : warnings_about_settings()) report(warning);
    for (const std::string& line : parameters_to_show()) report_untimed(line);
}

} // namespace

std::unique_ptr<LaunchedJob> LaunchedJob::join(Joining joining) {
    const LauncherInterface launcher = detect_launcher();
    std::unique_ptr<LaunchedJob> job = join_through(launcher, joining);
    const Identity& identity = job->identity();
    const std::string who = format("rank %d on %s", identity.rank, identity.host.c_str());
    set_reporter_name(who);
    report_with_times();
    set_speaks_for_host(identity.local_rank == 0);
    validate_settings(identity);
    report_crashes(who);
    allow_descriptors_for(identity.size);
    if (launcher != LauncherInterface::none) buffer_output_by_line();
    return job;
}

// The launchers make each rank a group leader, which tells it from a program that the rank runs.
void LaunchedJob::leave_without_joining() noexcept {
    if ((getpgrp() != getpid() && !launcher_above_starter()) || is_rank_claimed()) return;
    try {
        const LauncherInterface launcher = offered_interface();
        if (launcher == LauncherInterface::pmix) declare_absence_to_pmix();
        if (launcher == LauncherInterface::pmi) pmi::leave_without_joining();
    } catch (const std::exception& error) {
        report(error.what());
    }
}

void LaunchedJob::exit_without_job(int status) {
    pmi::abort_job(status);
    _exit(status);
}

} // namespace shunt
