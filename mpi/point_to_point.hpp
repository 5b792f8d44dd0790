// Sends, receives and probes. The shortest paths are inline, so that they become part of their entry points.
#pragma once

#include "mpi/transfer.hpp"

namespace shunt::mpi {

// True if the message has gone, or had nowhere to go.
[[gnu::always_inline]] inline bool send_at_once(const Buffer& data, const Route& to, pml::SendMode mode) {
    return to.nowhere() || (!data.layout && process.pml->try_send(to.peer, to.outgoing(), data.base, data.bytes, mode));
}

void send_and_wait(const Buffer& data, const Route& to, pml::SendMode mode);
MPI_Request start_send(const Data& data, const Route& to, pml::SendMode mode);

[[gnu::always_inline]] inline void send(const Data& data, const Route& to) {
    if (!send_at_once(data.buffer, to, pml::SendMode::blocking))
        send_and_wait(data.buffer, to, pml::SendMode::blocking);
}

[[gnu::always_inline]] inline MPI_Request start_send(const Data& data, const Route& to) {
    constexpr auto mode = pml::SendMode::nonblocking;
    return send_at_once(data.buffer, to, mode) ? finished_request() : start_send(data, to, mode);
}

void receive(const Buffer& room, const Route& from, MPI_Status* status);

[[gnu::always_inline]] inline MPI_Request start_receive(const Data& room, const Route& from) {
    PooledTransfer& request = PooledTransfer::create(from.comm, room, true);
    post_receive(request.transfer, room.buffer, from);
    return request.handle();
}

void exchange(const Buffer& data, const Route& to, const Buffer& room, const Route& from, MPI_Status* status);
void exchange_in_place(const Buffer& data, const Route& to, const Route& from, MPI_Status* status);
// With no data, it sends what the room holds now.
MPI_Request start_exchange(const Data* data, const Route& to, const Data& room, const Route& from);

enum class Transfer : std::uint8_t { receive, send, synchronous, buffered };
MPI_Request persistent(Transfer transfer, const Data& data, const Route& route);

// With `matched`, they take the message out of matching and give the user a handle to it.
bool try_probe(const Route& from, MPI_Message* matched, MPI_Status* status);
void probe(const Route& from, MPI_Message* matched, MPI_Status* status);
// The route of a probe that is waiting, if any is. For the hang report.
const Route* waiting_probe();

void receive_matched(const Data& room, MPI_Message& message, MPI_Status* status);
MPI_Request start_receive_matched(const Data& room, MPI_Message& message);

} // namespace shunt::mpi
