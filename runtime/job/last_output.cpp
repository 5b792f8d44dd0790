#include "runtime/job/last_output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "framework/util/clock.hpp"
#include "framework/util/control_socket.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "runtime/job/lifeline.hpp"
#include "runtime/job/starter.hpp"

namespace shunt {
namespace {

constexpr Nanos time_to_read = 5 * second;

} // namespace

void await_reader(int descriptor, unsigned long request) {
    const Nanos deadline = monotonic_now() + time_to_read;
    for (int unread = 0; ioctl(descriptor, request, &unread) == 0 && unread > 0 && monotonic_now() < deadline;)
        usleep(1000);
}

void await_readers_of_output() {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        if (struct stat file{}; fstat(stream, &file) == 0 && S_ISFIFO(file.st_mode)) await_reader(stream, FIONREAD);
    }
}

void await_starter() {
    const auto starter = parse_control_address(environment_variable(starter_socket_variable));
    int ends[2];
    if (!starter || pipe2(ends, O_CLOEXEC) != 0) return;
    const Descriptor reader(ends[0]);
    try {
        const Descriptor writer(ends[1]);
        ControlSocket().send(*starter, '\0', writer.get());
    } catch (const Error&) {
        return; // the job must end even without a socket to spare
    }
    const Nanos deadline = monotonic_now() + time_to_read;
    for (pollfd closed{reader.get(), POLLIN, 0}; poll(&closed, 1, 100) <= 0 && monotonic_now() < deadline;) continue;
}

} // namespace shunt
