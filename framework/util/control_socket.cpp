#include "framework/util/control_socket.hpp"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt {
namespace {

struct SocketName {
    sockaddr_un name{.sun_family = AF_UNIX};
    socklen_t length;

    explicit SocketName(const ControlSocket::Address& address) {
        const int used = std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "shunt-%016" PRIx64, address.name);
        length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + used);
    }
    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }
};

Descriptor datagram_socket() {
    return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Takes ownership of every descriptor that came, and says whether the sender is this user.
bool open_envelope(msghdr& message, Descriptor& file) {
    bool is_ours = false;
    for (cmsghdr* part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS) {
            ucred sender{};
            std::memcpy(&sender, CMSG_DATA(part), sizeof sender);
            is_ours = sender.uid == getuid();
        }
        for (std::size_t at = 0; part->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            file.reset(fd);
        }
    }
    return is_ours;
}

} // namespace

ControlSocket::ControlSocket() : socket_(datagram_socket()) {
    const int on = 1;
    Address random;
    const bool named = socket_ && getrandom(&random, sizeof random, 0) == sizeof random;
    address_ = random;
    const SocketName name(address_);
    if (!named || setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
        bind(socket_.get(), name.get(), name.length) != 0) {
        throw Error(Status::no_resources, "cannot make a Unix socket: " + error_text(errno));
    }
}

// A datagram is | the receiver's key | the note |.
int ControlSocket::send_bytes(const Address& to, const void* note, std::size_t length, int file) const {
    SocketName name(to);
    std::uint64_t key = to.key;
    iovec body[] = {{&key, sizeof key}, {const_cast<void*>(note), length}};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {};
    msghdr message{.msg_name = &name.name, .msg_namelen = name.length, .msg_iov = body, .msg_iovlen = 2};
    if (file >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        cmsghdr* part = CMSG_FIRSTHDR(&message);
        part->cmsg_len = CMSG_LEN(sizeof file);
        part->cmsg_level = SOL_SOCKET;
        part->cmsg_type = SCM_RIGHTS;
        std::memcpy(CMSG_DATA(part), &file, sizeof file);
    }
    return sendmsg(socket_.get(), &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

// Unread datagrams count against the socket that sent them, and a host may have hundreds of sleepers.
int ControlSocket::send_bytes_urgently(const Address& to, const void* note, std::size_t length) const {
    const int error = send_bytes(to, note, length, -1);
    try {
        return is_congestion(error) ? ControlSocket().send_bytes(to, note, length, -1) : error;
    } catch (const Error&) {
        return error;
    }
}

bool ControlSocket::receive_bytes(void* note, std::size_t length, Descriptor& file) const {
    while (true) {
        std::uint64_t key = 0;
        iovec body[] = {{&key, sizeof key}, {note, length}};
        alignas(cmsghdr) char control[CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(sizeof(int))];
        msghdr message{.msg_iov = body, .msg_iovlen = 2, .msg_control = control, .msg_controllen = sizeof control};
        file.reset();
        const ssize_t got = recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
        if (got < 0) return false;
        const bool is_whole = static_cast<std::size_t>(got) == sizeof key + length;
        if (open_envelope(message, file) && is_whole && key == address_.key) return true;
    }
}

bool ControlSocket::is_congestion(int error) {
    return error == EAGAIN || error == ETOOMANYREFS;
}

bool ControlSocket::is_gone(const Address& address) {
    const Descriptor probe = datagram_socket();
    const SocketName name(address);
    return probe && connect(probe.get(), name.get(), name.length) != 0 && errno == ECONNREFUSED;
}

} // namespace shunt
