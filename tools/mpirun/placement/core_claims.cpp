#include "tools/mpirun/placement/core_claims.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>

#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

std::string name_of(const hwloc_obj& core, const std::string& job = "") {
    return format("shunt-cpu-%d%s%s", hwloc_bitmap_first(core.cpuset), job.empty() ? "" : "-", job.c_str());
}

// `call` is bind or connect. Returns 0 or an errno value.
int with_name(decltype(&connect) call, const Descriptor& socket, const std::string& name) {
    sockaddr_un address{AF_UNIX, {}};
    const std::size_t length =
        offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
    return call(socket.get(), reinterpret_cast<sockaddr*>(&address), static_cast<socklen_t>(length)) == 0 ? 0 : errno;
}

// Connecting to a datagram socket finds out whether it exists, and does not disturb it.
Descriptor new_socket() {
    return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

bool exists(const std::string& name) {
    return with_name(connect, new_socket(), name) == 0;
}

} // namespace

// The job's mark comes before the claim, so that no rank takes a claim of its own job for another's.
bool CoreClaims::claim(const hwloc_obj& core) {
    Descriptor mark = job_.empty() ? Descriptor() : new_socket();
    if (mark && with_name(bind, mark, name_of(core, job_)) == EADDRINUSE) return false;
    Descriptor claim = new_socket();
    if (const int error = with_name(bind, claim, name_of(core)); error != 0) return error != EADDRINUSE;
    sockets_.push_back(std::move(claim));
    if (mark) sockets_.push_back(std::move(mark));
    return true;
}

// It asks again in case a rank of this job has ended between the first two questions.
bool CoreClaims::is_held_by_another_job(const hwloc_obj& core) const {
    return exists(name_of(core)) && !exists(name_of(core, job_)) && exists(name_of(core));
}

void CoreClaims::keep_across_exec() const {
    for (const Descriptor& socket : sockets_) fcntl(socket.get(), F_SETFD, 0);
}

} // namespace shunt::launch
