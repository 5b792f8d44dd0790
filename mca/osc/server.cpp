#include "mca/osc/server.hpp"

#include <utility>

namespace shunt::osc {

namespace {

// How much data must follow the header.
std::uint64_t data_due(const Header& header) {
    switch (header.verb) {
    case Verb::describe:
    case Verb::put: return header.length;
    case Verb::accumulate: return header.update.kind == Update::Kind::keep ? 0 : header.length;
    case Verb::swap: return 2 * header.length;
    default: return 0;
    }
}

} // namespace

Server::Server(pml::Pml& pml, const coll::Team& team, Contexts contexts, const Exposure& memory, SpinLock& updates)
    : pml_(pml), team_(team), contexts_(contexts), memory_(memory), updates_(updates), inbox_(new Packet) {
    pml_.set_listening(contexts_.requests, true);
    listener_.buffer = Buffer::contiguous(inbox_.get(), sizeof(Packet));
    listener_.on_complete = request_arrived;
    listener_.owner = this;
    listen();
}

void Server::stop() {
    stopping_ = true;
    if (!listener_.complete) pml_.cancel(listener_);
    pml_.set_listening(contexts_.requests, false);
}

void Server::listen() {
    listening_ = !stopping_;
    if (!listening_) return;
    listener_.envelope = {contexts_.requests, pml::any_source, request_tag};
    listener_.peer = pml::any_source;
    pml_.start_receive(listener_);
}

void Server::request_arrived(pml::Request& request) {
    Server& server = *static_cast<Server*>(request.owner);
    const int origin = request.envelope.source;
    if (origin >= 0 && origin < server.team_.size && server.team_.ranks[origin] == request.peer) {
        const bool whole = request.status == Status::ok && request.message_bytes >= sizeof(Header);
        if (!whole || !server.serve(origin, server.inbox_->header, request.message_bytes - sizeof(Header)))
            server.origins_[origin].verdict = Verdict::refused;
    }
    server.listen();
}

bool Server::serve(int origin, const Header& header, std::uint64_t data_bytes) {
    Origin& state = origins_[origin];
    if (header.reply_tag < 0) return false;
    switch (header.verb) {
    case Verb::describe: return data_bytes == data_due(header) && describe(state, header);
    case Verb::put:
    case Verb::long_put:
    case Verb::get:
    case Verb::accumulate:
    case Verb::swap:
        if (access(origin, header, data_bytes)) return true;
        if (header.verb == Verb::long_put) receive_payload(origin, {});
        reply(origin, header.reply_tag, {}, false);
        return header.reply_tag != 0; // the empty reply has told it
    case Verb::lock_shared:
    case Verb::lock_exclusive:
    case Verb::lock_for_all: {
        const Locker locker{origin, header};
        const bool its_turn = lockers_.empty() || header.verb == Verb::lock_for_all;
        if (!its_turn || !try_to_grant(locker)) lockers_.push_back(locker);
        return true;
    }
    case Verb::flush:
    case Verb::unlock:
        if (state.transfers == 0)
            synchronise(origin, header);
        else
            state.deferred.push_back(header);
        return true;
    }
    return false;
}

bool Server::describe(Origin& origin, const Header& header) {
    origin.layout.reset();
    if (header.first == 0) origin.description.clear();
    if (header.first != origin.description.size() || header.first + header.length > header.bytes) return false;
    origin.description.insert(origin.description.end(), inbox_->data, inbox_->data + header.length);
    if (origin.description.size() < header.bytes) return true;
    origin.layout = Layout::deserialize(std::exchange(origin.description, {}));
    return origin.layout.has_value();
}

bool Server::access(int origin, const Header& header, std::uint64_t data_bytes) {
    const std::optional<Layout>& layout = origins_[origin].layout;
    if (data_bytes != data_due(header) || header.length == 0 || (header.described && !layout)) return false;
    const Region region{header.offset, header.bytes, header.described && layout ? &*layout : nullptr};
    const std::optional<Buffer> target = memory_.find(region, header.first, header.length);
    if (!target) return false;
    if (header.verb == Verb::accumulate || header.verb == Verb::swap) return update(origin, header, *target);

    if (header.first != 0) return false;
    const Buffer touched{target->base, header.length, target->layout};
    if (header.verb == Verb::put)
        touched.unpack(0, inbox_->data, header.length);
    else if (header.verb == Verb::long_put)
        receive_payload(origin, touched);
    else
        reply(origin, header.reply_tag, touched, true);
    return true;
}

bool Server::update(int origin, const Header& header, const Buffer& target) {
    std::byte previous[chunk_bytes];
    const std::byte* operand = inbox_->data;
    if (header.verb == Verb::swap) {
        if (header.length > max_swap_bytes || header.first != 0 || target.layout) return false;
        compare_and_swap(target.base, header.length, operand, operand + header.length, previous, updates_);
    } else {
        if (header.length > chunk_bytes || !header.update.suits(header.length)) return false;
        apply(header.update, target, header.first, header.length, operand, header.reply_tag ? previous : nullptr,
              updates_);
    }
    reply(origin, header.reply_tag, {previous, header.length}, false);
    return true;
}

void Server::synchronise(int origin, const Header& header) {
    if (header.verb == Verb::unlock) {
        const Hold hold = std::exchange(origins_[origin].hold, Hold::nothing);
        if (hold == Hold::shared) --shared_holders_;
        if (hold == Hold::exclusive) held_exclusively_ = false;
        while (!lockers_.empty() && try_to_grant(lockers_.front())) lockers_.pop_front();
        std::erase_if(lockers_, [this](const Locker& locker) {
            return locker.request.verb == Verb::lock_for_all && try_to_grant(locker);
        });
    }
    send_verdict(origin, header.reply_tag);
}

// An origin's next request can overtake its deferred unlock, and then waits for it here.
bool Server::try_to_grant(const Locker& locker) {
    const bool exclusive = locker.request.verb == Verb::lock_exclusive;
    Hold& hold = origins_[locker.origin].hold;
    if (held_exclusively_ || (exclusive && shared_holders_ != 0) || hold != Hold::nothing) return false;
    hold = exclusive ? Hold::exclusive : Hold::shared;
    held_exclusively_ = exclusive;
    shared_holders_ += !exclusive;
    send_verdict(locker.origin, locker.request.reply_tag);
    return true;
}

void Server::send_verdict(int origin, int tag) {
    if (tag == 0) return;
    const Verdict verdict = std::exchange(origins_[origin].verdict, Verdict::accepted);
    reply(origin, tag, Buffer::contiguous(&verdict, sizeof verdict), false);
}

void Server::reply(int origin, int tag, const Buffer& data, bool in_window) {
    if (tag == 0) return;
    const pml::Envelope envelope{contexts_.replies, team_.rank, tag};
    if (!data.layout && pml_.try_send(team_.ranks[origin], envelope, data.base, data.bytes, pml::SendMode::blocking))
        return;
    Transfer& transfer = begin_transfer(origin, envelope, data);
    if (!in_window) {
        transfer.copy.assign(data.base, data.base + data.bytes);
        transfer.request.buffer.base = transfer.copy.data();
    }
    pml_.start_send(transfer.request, pml::SendMode::blocking);
}

void Server::receive_payload(int origin, const Buffer& room) {
    pml_.start_receive(begin_transfer(origin, {contexts_.requests, origin, payload_tag}, room).request);
}

Server::Transfer& Server::begin_transfer(int origin, const pml::Envelope& envelope, const Buffer& buffer) {
    Transfer& transfer = *transfers_.create();
    transfer.server = this;
    transfer.origin = origin;
    transfer.request.envelope = envelope;
    transfer.request.buffer = buffer;
    transfer.request.peer = team_.ranks[origin];
    transfer.request.on_complete = transfer_ended;
    transfer.request.owner = &transfer;
    if (buffer.layout) {
        transfer.layout = *buffer.layout;
        transfer.request.buffer.layout = &transfer.layout;
    }
    ++origins_[origin].transfers;
    return transfer;
}

void Server::transfer_ended(pml::Request& request) {
    auto* transfer = static_cast<Transfer*>(request.owner);
    Server& server = *transfer->server;
    const int origin = transfer->origin;
    Origin& state = server.origins_[origin];
    if (request.status != Status::ok) state.verdict = Verdict::refused;
    server.transfers_.destroy(transfer);
    if (--state.transfers != 0) return;
    for (const Header& header : std::exchange(state.deferred, {})) server.synchronise(origin, header);
}

} // namespace shunt::osc
