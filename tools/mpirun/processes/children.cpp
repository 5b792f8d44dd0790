#include "tools/mpirun/processes/children.hpp"

#include <dirent.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <filesystem>
#include <memory>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

constexpr int not_runnable = 126;
constexpr int not_found = 127;

bool is_program(const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::string absolute(const std::string& path) {
    char here[PATH_MAX];
    if (path.starts_with('/') || getcwd(here, sizeof here) == nullptr) return path;
    return std::string(here) + '/' + (path.starts_with("./") ? path.substr(2) : path);
}

// Only async-signal-safe calls from here to exec: PMIx's threads may hold any lock as mpirun forks.
[[noreturn]] void give_up(const char* action, const char* subject) {
    const int error = errno;
#if __GLIBC_PREREQ(2, 32)
    const char* reason = strerrordesc_np(error);
#else
    const char* reason = strerror(error);
#endif
    char line[PATH_MAX + 256];
    std::size_t length = 0;
    for (const std::string_view part : {"shunt: mpirun: cannot ", action, subject, ": ", reason, "\n"}) {
        length += part.copy(line + length, sizeof line - length);
    }
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line, length);
    _exit(error == ENOENT ? not_found : not_runnable);
}

void take_streams(const Child& child) {
    for (int stream = 0; stream < 3; ++stream) {
        if (child.streams[stream] != stream) dup2(child.streams[stream], stream);
    }
}

[[noreturn]] void run_program(const Child& child, char** arguments, char** environment) {
    if (!child.folder.empty() && chdir(child.folder.c_str()) != 0) give_up("enter ", child.folder.c_str());
    if (!child.processors.empty()) {
        // Binding is for speed alone, so a sandbox that forbids it need not stop the job.
        sched_setaffinity(0, child.processors.size() * sizeof child.processors[0],
                          reinterpret_cast<const cpu_set_t*>(child.processors.data()));
    }
    if (child.descriptor_limit) setrlimit(RLIMIT_NOFILE, &*child.descriptor_limit);
    execvpe(child.program.c_str(), arguments, environment);
    give_up("run ", child.program.c_str());
}

[[noreturn]] void become(const Child& child, pid_t parent, char** arguments, char** environment) {
    if (child.leads_group) setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, child.when_orphaned);
    if (getppid() != parent) _exit(1);
    take_streams(child);
    if (child.gate[0] >= 0) {
        close(child.gate[1]);
        char byte = 0;
        if (read(child.gate[0], &byte, 1) != 1) _exit(1);
    }

    // A shell has its background jobs ignore the first two, but those that mpirun forwards are meant to arrive.
    for (const int signal : {SIGINT, SIGQUIT, SIGPIPE}) std::signal(signal, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    run_program(child, arguments, environment);
}

std::vector<std::string> entries_of(const Environment& environment) {
    std::vector<std::string> entries;
    entries.reserve(environment.size());
    for (const auto& [name, value] : environment) entries.push_back(join({name, value}, "="));
    return entries;
}

} // namespace

int reporting_errors(const std::function<int()>& work, const Complain& complain) {
    CannotRun failure;
    try {
        return work();
    } catch (const CannotRun& error) {
        failure = error;
    } catch (const std::exception& error) {
        failure = {1, error.what()};
    }
    if (complain)
        complain(failure.status, failure.message);
    else
        report(failure.message);
    return failure.status;
}

std::optional<std::string> find_on_path(const std::string& name, const std::string& path) {
    for (const std::string& folder : split_list(path, ':')) {
        if (const std::string file = join({folder, name}, "/"); is_program(file)) return absolute(file);
    }
    return std::nullopt;
}

std::string find_program(const Application& application, const Environment& environment) {
    const std::string& name = application.command[0];
    if (name.find('/') == std::string::npos) {
        const auto path = environment.find("PATH");
        if (auto found = find_on_path(name, path != environment.end() ? path->second : "/usr/bin:/bin")) return *found;
    }
    std::vector<std::string> places = {name};
    if (!application.folder.empty() && !name.starts_with('/')) {
        places.insert(places.begin(), application.folder + '/' + name);
    }
    for (const std::string& place : places) {
        if (is_program(place)) return absolute(place);
    }
    for (const std::string& place : places) {
        if (access(place.c_str(), F_OK) != 0) continue;
        throw CannotRun{not_runnable, "cannot run " + place + ": it is not a file with permission to execute"};
    }
    const bool searched = name.find('/') == std::string::npos;
    throw CannotRun{not_found, "cannot run " + name + ": no such file" + (searched ? ", here or on PATH" : "")};
}

pid_t start_child(const Child& child) {
    const std::vector<std::string> entries = entries_of(child.environment);
    std::vector<char*> arguments = pointers_to(child.arguments);
    std::vector<char*> environment = pointers_to(entries);

    const pid_t parent = getpid();
    const pid_t process = fork();
    if (process == 0) become(child, parent, arguments.data(), environment.data());
    if (process < 0) {
        throw Error(Status::no_resources,
                    "cannot start another process: " + error_text(errno) + ". Ask for fewer ranks, or raise ulimit -u");
    }
    if (child.leads_group) setpgid(process, process); // here too, so that the group exists before it is first signalled
    return process;
}

void become_program(const Child& child) {
    const std::vector<std::string> entries = entries_of(child.environment);
    take_streams(child);
    run_program(child, pointers_to(child.arguments).data(), pointers_to(entries).data());
}

std::vector<int> open_descriptors() {
    std::vector<int> descriptors;
    std::error_code no_proc;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
        if (const auto number = parse_count(entry.path().filename().string())) descriptors.push_back(*number);
    }
    return descriptors;
}

std::vector<pid_t> find_processes(const std::function<bool(const ParentAndSession&)>& test) {
    struct Close {
        void operator()(DIR* listing) const { closedir(listing); }
    };
    // A /proc that was mounted for another PID namespace gives numbers that mean other processes here.
    char self[32] = {};
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || parse_count(self) != getpid()) return {};

    std::vector<pid_t> found;
    const std::unique_ptr<DIR, Close> listing(opendir("/proc"));
    while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
        const std::optional<int> process = parse_count(entry->d_name);
        if (!process) continue;
        if (const auto kinship = parent_and_session_of(*process); kinship && test(*kinship)) found.push_back(*process);
    }
    return found;
}

int shell_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

} // namespace shunt::launch
