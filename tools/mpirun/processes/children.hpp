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

// Every process for which the test holds.
std::vector<pid_t> find_processes(const std::function<bool(const ParentAndSession&)>& test);

// As a shell would report the status from waitpid.
int shell_status(int wait_status);

} // namespace shunt::launch
