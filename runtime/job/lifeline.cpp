#include "runtime/job/lifeline.hpp"

#include <sys/socket.h>

#include <cinttypes>
#include <exception>
#include <sstream>

#include "framework/util/process.hpp"
#include "framework/util/text.hpp"

namespace shunt {

std::string control_address_text(const ControlSocket::Address& address) {
    return format("%" PRIu64 " %" PRIu64, address.name, address.key);
}

std::optional<ControlSocket::Address> parse_control_address(const std::string& text) {
    ControlSocket::Address address;
    std::istringstream words(text);
    return words >> address.name >> address.key ? std::optional(address) : std::nullopt;
}

RankLifeline::RankLifeline(const char* variable) {
    const auto mpirun = parse_control_address(environment_variable(variable));
    int ends[2];
    if (!mpirun || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
    Descriptor ours(ends[0]);
    const Descriptor theirs(ends[1]);
    if (ControlSocket().send(*mpirun, '\0', theirs.get()) == 0) socket_ = std::move(ours);
}

RankLifeline::~RankLifeline() {
    if (socket_ && std::uncaught_exceptions() == 0) send(socket_.get(), "", 1, MSG_NOSIGNAL);
}

std::string LifelineMonitor::value() const {
    return control_address_text(control_.address());
}

bool LifelineMonitor::has_broken() {
    if (!socket_) control_.receive<char>(socket_);
    char goodbye = 0;
    const ssize_t length = socket_ ? recv(socket_.get(), &goodbye, 1, MSG_DONTWAIT) : -1;
    if (length >= 0) socket_.reset();
    has_had_goodbye_ = has_had_goodbye_ || length > 0;
    return length == 0;
}

} // namespace shunt
