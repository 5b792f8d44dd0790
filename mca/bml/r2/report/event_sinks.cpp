#include "mca/bml/r2/report/event_sinks.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <syslog.h>

#include <filesystem>
#include <optional>
#include <random>
#include <thread>

#include "framework/util/descriptor.hpp"
#include "framework/util/text.hpp"

namespace shunt::bml::r2 {
namespace {

using namespace std::chrono_literals;

constexpr auto abandoned_lock_age = 10s;
constexpr auto longest_wait_for_a_file = 15s;
constexpr auto longest_wait_for_syslog = 3s;

// Excludes other NFS clients even on a mount without locks, since the server decides who has created a file.
class LockFile {
public:
    explicit LockFile(std::string path) : path_(std::move(path)) {
        std::minstd_rand random(std::random_device{}());
        timespec holder_made_it{};
        auto holder_seen_at = std::chrono::steady_clock::now();
        for (unsigned longest_wait_ms = 2;; longest_wait_ms = std::min(2 * longest_wait_ms, 64U)) {
            is_held_ =
                static_cast<bool>(Descriptor(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)));
            if (is_held_ || errno != EEXIST) return;
            // A holder that was killed leaves the file behind. Hosts' clocks differ, so its age is counted here.
            struct stat status {};
            const Descriptor held(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)); // gets past cached attributes
            if (held) fstat(held.get(), &status);
            const auto now = std::chrono::steady_clock::now();
            if (status.st_mtim.tv_sec != holder_made_it.tv_sec || status.st_mtim.tv_nsec != holder_made_it.tv_nsec) {
                holder_made_it = status.st_mtim;
                holder_seen_at = now;
            } else if (now - holder_seen_at > abandoned_lock_age) {
                if (::unlink(path_.c_str()) != 0 && errno != ENOENT) return;
                holder_seen_at = now;
            }
            std::this_thread::sleep_for(std::chrono::milliseconds(1 + random() % longest_wait_ms));
        }
    }
    LockFile(const LockFile&) = delete;
    ~LockFile() {
        if (is_held_) ::unlink(path_.c_str());
    }

private:
    std::string path_;
    bool is_held_ = false;
};

Descriptor open_to_append(const std::string& path) {
    return Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
}

// Returns 0 or an errno value.
//
// An NFS client appends at the size that it last knew of. So writers take turns, and each opens the file afresh, which
// fetches the size, and closes it, which sends the data. The record lock also excludes ranks on the server itself, and
// serves alone if the lock file cannot be made.
int append_to(const std::string& path, std::string_view text) {
    Descriptor first = open_to_append(path);
    if (!first) return errno;
    if (text.empty()) return 0;
    std::optional<LockFile> turn;
    if (struct statfs system{}; fstatfs(first.get(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC) {
        first.reset();
        turn.emplace(path + ".lock");
    }
    Descriptor file = turn ? open_to_append(path) : std::move(first);
    if (!file) return errno;
    struct flock whole {
        .l_type = F_WRLCK, .l_whence = SEEK_SET
    };
    fcntl(file.get(), F_OFD_SETLKW, &whole);
    int error = 0;
    while (!text.empty() && error == 0) {
        if (const ssize_t written = ::write(file.get(), text.data(), text.size()); written >= 0)
            text.remove_prefix(static_cast<std::size_t>(written));
        else
            error = errno;
    }
    // Closing would not unlock it if the program has forked meanwhile.
    whole.l_type = F_UNLCK;
    fcntl(file.get(), F_OFD_SETLK, &whole);
    return ::close(file.release()) != 0 && error == 0 ? errno : error;
}

// syslog() would hold the C library's lock while it waits for a daemon that does not read. PMIx takes that lock to call
// closelog(), so the job could never end. The daemon adds the time and the host.
int send_to_syslog(const std::vector<EventLine>& lines) {
    const sockaddr_un address{AF_UNIX, _PATH_LOG};
    const Descriptor daemon(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!daemon || connect(daemon.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
        return errno;
    for (const EventLine& line : lines) {
        const std::string message = format("<%d>shunt[%d]: ", LOG_USER | line.priority, getpid()) + line.text;
        if (send(daemon.get(), message.data(), message.size(), 0) < 0) return errno;
    }
    return 0;
}

// Launchers and sites choose these names, and none may lead to another folder.
std::string as_file_name(std::string name) {
    for (char& letter : name) {
        if (letter == '/' || static_cast<unsigned char>(letter) < ' ') letter = '_';
    }
    if (name.empty()) return "_";
    if (name.front() == '.') name.front() = '_';
    return name;
}

struct ExpandedPath {
    std::string text;
    bool has_names = false;
};

ExpandedPath expand(std::string_view pattern, const Identity& identity) {
    ExpandedPath path;
    while (!pattern.empty()) {
        const std::string_view code = pattern.substr(0, 2);
        const bool is_name = code == "%h" || code == "%r" || code == "%j";
        if (is_name)
            path.text += as_file_name(code == "%h"   ? identity.host
                                      : code == "%j" ? identity.job
                                                     : std::to_string(identity.rank));
        else
            path.text += pattern.front();
        path.has_names = path.has_names || is_name;
        pattern.remove_prefix(is_name || code == "%%" ? 2 : 1);
    }
    return path;
}

} // namespace

EventSink file_sink(std::string_view pattern, const Identity& identity) {
    ExpandedPath path = expand(pattern, identity);
    std::error_code error;
    const std::filesystem::path absolute = std::filesystem::absolute(path.text, error); // the program may chdir
    if (!error) path.text = absolute.string();
    const auto write = [path](const std::vector<EventLine>& lines) {
        std::string text;
        for (const EventLine& line : lines) text.append(line.text).push_back('\n');
        const int failure = append_to(path.text, text);
        if (failure != ENOENT || !path.has_names) return failure;
        std::error_code why;
        std::filesystem::create_directories(std::filesystem::path(path.text).parent_path(), why);
        return why ? why.value() : append_to(path.text, text);
    };
    return {"bml_event_log " + path.text, "Name a file that every rank can write", write, longest_wait_for_a_file};
}

EventSink syslog_sink() {
    return {"syslog", "Start a daemon that reads " _PATH_LOG, send_to_syslog, longest_wait_for_syslog};
}

} // namespace shunt::bml::r2
