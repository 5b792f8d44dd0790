// mpirun: starts a job on this host, or hands it to a launcher that reaches others.
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "bindings/loader/redirection.hpp"
#include "config.h"
#include "framework/component/validation.hpp"
#include "framework/parameter/parameter.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/starter.hpp"
#include "tools/mpirun/launchers/hydra_watch.hpp"
#include "tools/mpirun/launchers/layout.hpp"
#include "tools/mpirun/launchers/starter.hpp"
#include "tools/mpirun/local/local.hpp"
#include "tools/mpirun/options/allocation.hpp"
#include "tools/mpirun/options/flags.hpp"
#include "tools/mpirun/placement/placement.hpp"
#include "tools/mpirun/placement/rankfile.hpp"
#include "tools/mpirun/processes/coordinator.hpp"

namespace shunt::launch {
namespace {

// A pipe or a socket would otherwise take the number of a closed standard stream.
void fill_closed_streams() {
    for (int stream = 0; stream < 3; ++stream) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream) return;
    }
}

// A rank that found these would take itself for one of Hydra's, or for a spawned process.
void forget_enclosing_launchers() {
    for (const char* name : {"MPI_LOCALNRANKS", "PMI_SIZE", "PMI_FD", "PMI_PORT", parent_port_variable}) unsetenv(name);
}

// As one of the part's own variables, it reaches the ranks on every host, and no launcher.
void redirect_to_shunt(Application& application) {
    Environment environment = application.exports;
    environment.merge(current_environment());
    std::string program;
    try {
        program = find_program(application, environment);
    } catch (const CannotRun&) {
        program.clear(); // it may exist only on other hosts
    }
    if (const auto libraries = loader::audit_list_for(program, environment[loader::audit_variable]))
        application.exports[loader::audit_variable] = *libraries;
}

Application application_for(const Program& program) {
    Application application{.ranks = program.processes, .command = program.command, .folder = program.folder};
    for (const std::string& entry : program.environment) set_entry(application.exports, entry);
    std::vector<Host> hosts;
    if (!program.hosts.empty()) add_hosts(hosts, program.hosts, "the info key host");
    if (!std::ranges::all_of(hosts, is_this_host, &Host::name)) {
        throw Error(Status::bad_input,
                    format("cannot spawn on %s, since this job's launcher keeps to this host. Start the job with "
                           "mpirun --host, and name there every host that it will use",
                           program.hosts.c_str()));
    }
    redirect_to_shunt(application);
    return application;
}

// The ranks' settings are in the environment that their parent passed on. The timeout is for all jobs together.
Options options_for(const SpawnRequest& request, const Options& first, Nanos started) {
    Options options{.output = first.output,
                    .quiet = first.quiet,
                    .first_rank_reads_input = false,
                    .timeout_text = first.timeout_text};
    if (first.timeout != never) options.timeout = first.timeout - (monotonic_now() - started);
    for (const Program& program : request.programs) options.applications.push_back(application_for(program));
    // What was withheld from the parent is not to come back from mpirun's own environment.
    const auto withholds = [](const Application& part) { return part.inheritance.kind == Inheritance::Kind::listed; };
    if (std::ranges::any_of(first.applications, withholds)) {
        for (Application& part : options.applications) part.inheritance.kind = Inheritance::Kind::listed;
    }
    return options;
}

Keep keeper_of_local_jobs(const Options& first) {
    return [&first, started = monotonic_now()](Assignment assignment) {
        // Never destroyed: PMIx's thread uses it until the process exits.
        static auto* const coordinator = new CoordinatorClient(std::move(assignment.requests));
        const std::optional<SpawnRequest> spawned = assignment.spawned;
        const auto keep = [&] {
            return run_on_this_host(spawned ? options_for(*spawned, first, started) : first, std::move(assignment),
                                    *coordinator);
        };
        if (!spawned) return reporting_errors(keep);
        return reporting_errors(keep,
                                [](int status, const std::string& why) { coordinator->report_failure(status, why); });
    };
}

// They are the program's own, and a pipe or a socket would otherwise stay open when the program closes it.
void close_inherited_descriptors(const Descriptor& kept) {
    for (const int descriptor : open_descriptors()) {
        if (descriptor > STDERR_FILENO && descriptor != kept.get()) close(descriptor);
    }
}

// For a program without a launcher, which waits until this process has forked.
int serve_program(const std::string& job) {
    Descriptor requests(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
    close(STDIN_FILENO);
    fill_closed_streams();
    close_inherited_descriptors(requests);
    const pid_t coordinator = fork();
    if (coordinator < 0) throw Error(Status::no_resources, "cannot start a process: " + error_text(errno));
    if (coordinator > 0) return 0;
    forget_enclosing_launchers();
    const Options none;
    return coordinate_for(job, std::move(requests), keeper_of_local_jobs(none));
}

int hand_over(Options& options, const Launcher& launcher) {
    lay_out_job(options, launcher);
    const Child child = plan_handoff(options, launcher);
    if (options.show_only) return std::puts(describe_handoff(child).c_str()) < 0;
    return coordinate_first_job(Children::launcher, [&](Assignment assignment) {
        return reporting_errors([&] { return run_handoff(options, child, std::move(assignment.lifeline)); });
    });
}

int run(Options options) {
    if (options.help || options.version) {
        std::fputs(options.help ? usage().c_str() : "mpirun (Shunt) " PACKAGE_VERSION "\n", stdout);
        return 0;
    }
    for (const auto& [name, setting] : options.settings) override_parameter(name, setting.value, setting.origin);
    check_declared_parameters(); // mpirun's own, and the files. The ranks check the rest
    Placement::requested();
    forget_enclosing_launchers();
    apply_allocation(options);
    if (!options.rankfile.empty()) apply_rankfile(options);
    complete_exports(options);
    for (Application& application : options.applications) redirect_to_shunt(application);

    if (const std::optional<Launcher> launcher = find_launcher(options)) return hand_over(options, *launcher);
    if (options.show_only) return std::puts("# mpirun starts this job itself, on this host") < 0;
    return coordinate_first_job(Children::ranks, keeper_of_local_jobs(options));
}

} // namespace
} // namespace shunt::launch

int main(int argc, char** argv) {
    using namespace shunt::launch;
    fill_closed_streams();
    shunt::set_reporter_name("mpirun");
    if (argc == 3 && std::string_view(argv[1]) == shunt::coordination::serve_option)
        return reporting_errors([&] { return serve_program(argv[2]); });
    if (argc > 2 && std::string_view(argv[1]) == shunt::starter_option) {
        return reporting_errors([&] {
            watch_rank_for_hydra();
            return start_rank({argv + 2, argv + argc});
        });
    }
    return reporting_errors([&] { return run(parse_options({argv + 1, argv + argc})); });
}
