// Starting processes, and making sure that none is left.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/util/process.hpp"
#include "tools/mpirun/options/options.hpp"

namespace shunt::launch {

// A program that cannot be run, with the exit status that a shell gives for it.
struct CannotRun {
    int status;
    std::string message;
};

using Complain = std::function<void(int status, const std::string& message)>;
// Returns the status of the work, or that of the CannotRun or other exception that it throws. The message of that goes
// to `complain`, or else to the user.
int reporting_errors(const std::function<int()>& work, const Complain& complain = {});

std::optional<std::string> find_on_path(const std::string& name, const std::string& path);

// The absolute path of an application's program: as written if it has a slash, else from PATH, else from the folder
// that it starts in. Throws CannotRun.
std::string find_program(const Application& application, const Environment& environment);

struct Child {
    std::string program;
    std::vector<std::string> arguments;
    Environment environment;
    std::string folder;                    // empty to stay
    std::vector<unsigned long> processors; // empty to stay
    int streams[3] = {0, 1, 2};
    std::optional<rlimit> descriptor_limit;
    bool leads_group = true;
    int gate[2] = {-1, -1};      // a pipe: the child runs its program only once it has read a byte there
    int when_orphaned = SIGKILL; // the signal that it gets if its parent dies
};

// Throws Error.
pid_t start_child(const Child& child);

// Runs the program in place of this process, which keeps its group, its parent and its signals.
[[noreturn]] void become_program(const Child& child);

// This process's, some of which may be closed by the time that they are used.
std::vector<int> open_descriptors();

// Every process for which the test holds.
std::vector<pid_t> find_processes(const std::function<bool(const ParentAndSession&)>& test);

// As a shell would report the status from waitpid.
int shell_status(int wait_status);

} // namespace shunt::launch
