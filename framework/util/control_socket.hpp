// A Unix datagram socket, by which the processes of one host hand each other shared memory and short notes. It needs
// nothing of /proc or the file system, so it also works between containers that share the host's network.
//
// Memory is only ever sent, never asked for, so a process gets it only if the sender has learnt its address through
// the job. In the other direction, a note counts only if it comes from this user and bears the socket's key.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "framework/util/descriptor.hpp"

namespace shunt {

class ControlSocket {
public:
    // Both are random.
    struct Address {
        std::uint64_t name = 0; // of the socket, in the abstract namespace, where any process can list it
        std::uint64_t key = 0;  // known only to those who were told the address
    };

    // Throws Error.
    ControlSocket();

    int descriptor() const { return socket_.get(); }
    const Address& address() const { return address_; }

    // Sends a note, and a descriptor if one is given. Never blocks. Returns 0 or an errno value.
    template <class Note>
    int send(const Address& to, const Note& note, int file = -1) const {
        static_assert(std::is_trivially_copyable_v<Note>);
        return send_bytes(to, &note, sizeof note, file);
    }

    // The same for a note that cannot wait for our earlier ones to be read, as when it is to end a sleep.
    template <class Note>
    int send_urgently(const Address& to, const Note& note) const {
        static_assert(std::is_trivially_copyable_v<Note>);
        return send_bytes_urgently(to, &note, sizeof note);
    }

    // The next note, if one has come. `file` is left empty if none came with it, or the process may open no more.
    template <class Note>
    std::optional<Note> receive(Descriptor& file) const {
        Note note{};
        return receive_bytes(&note, sizeof note, file) ? std::optional(note) : std::nullopt;
    }

    // Whether send() failed only because too many notes or descriptors are unread, and may be tried again.
    static bool is_congestion(int error);

    // Does not wake the process.
    static bool is_gone(const Address& address);

private:
    int send_bytes(const Address& to, const void* note, std::size_t length, int file) const;
    int send_bytes_urgently(const Address& to, const void* note, std::size_t length) const;
    bool receive_bytes(void* note, std::size_t length, Descriptor& file) const;

    Descriptor socket_;
    Address address_;
};

} // namespace shunt
