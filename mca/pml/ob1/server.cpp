#include <limits>

#include "mca/pml/ob1/peer.hpp"

namespace shunt::pml::ob1 {

std::uint64_t Server::offer(Request& request) {
    if (free_slots_.empty()) {
        free_slots_.push_back(static_cast<std::uint32_t>(offers_.size()));
        offers_.emplace_back();
    }
    const std::uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    offers_[slot].request = &request;
    return std::uint64_t{offers_[slot].generation} << 32 | slot;
}

Server::Offer* Server::find(std::uint64_t id) {
    const auto slot = static_cast<std::uint32_t>(id);
    return slot < offers_.size() && offers_[slot].request && offers_[slot].generation == id >> 32 ? &offers_[slot]
                                                                                                  : nullptr;
}

bool Server::expose_whole(std::uint64_t id, bml::Lane& lane, shunt_btl_key& key) {
    Offer& offer = *find(id);
    const Buffer& buffer = offer.request->buffer;
    if (buffer.layout || !SHUNT_BTL_HAS(lane.btl, read)) return false;
    if (lane.btl->expose(lane.endpoint, buffer.base, buffer.bytes, &key, &offer.exposure) != SHUNT_BTL_DONE)
        return false;
    offer.exposed_on = &lane;
    return true;
}

bool Server::pull(LaneWork& work, const RangeHeader& header) {
    Offer* offer = find(header.offer);
    if (!offer || offer->finished) return true; // from a lane that the peer has since given up
    const Buffer& buffer = offer->request->buffer;
    if (header.length == 0 || header.offset > buffer.bytes || header.length > buffer.bytes - header.offset)
        return false;

    Service& service = *common_.services.create();
    service.is_range = false;
    service.may_expose = header.may_read != 0 && work.can_read && !buffer.layout;
    service.offer = header.offer;
    service.offset = header.offset;
    service.length = header.length;
    ++offer->services;
    // The peer asks further on only as earlier ranges arrive.
    if (header.offset > offer->furthest_asked)
        peer_.bulk_bytes += header.offset - std::exchange(offer->furthest_asked, header.offset);
    offer->streamed |= work.lane.cannot_fail;
    work.services_queued.push_back(service);
    common_.attend(peer_);
    return true;
}

void Server::release(LaneWork& work, const RangeHeader& header) {
    for (Service& service : work.services_held) {
        if (!service.exposed || service.offer != header.offer || service.offset != header.offset) continue;
        service.length = 0;
        windows_released_ = true;
        return common_.attend(peer_);
    }
}

bool Server::finished(std::uint64_t id) {
    Offer* offer = find(id);
    if (!offer || std::exchange(offer->finished, true)) return false;
    if (offer->services == 0 && !offer->exposed_on) {
        close(*offer, Status::ok);
    } else {
        to_purge_.push_back(id);
        common_.attend(peer_);
    }
    return true;
}

bool Server::pump() {
    for (; !to_purge_.empty(); to_purge_.pop_back()) purge(to_purge_.back());
    const bool released = std::exchange(windows_released_, false);
    bool lane_is_full = false;
    for (const auto& work : peer_.lanes) {
        for (Service& service : work->services_held) {
            if (!released) break;
            if (service.exposed && service.length == 0) let_go(*work, service);
        }
        while (!work->services_queued.empty() && serve(*work, *work->services_queued.front())) {
        }
        lane_is_full |= !work->services_queued.empty();
    }
    return lane_is_full;
}

// False if the lane is full.
bool Server::serve(LaneWork& work, Service& service) {
    bml::Lane& lane = work.lane;
    const Buffer& buffer = find(service.offer)->request->buffer;
    if (std::exchange(service.may_expose, false)) {
        service.exposed = lane.btl->expose(lane.endpoint, buffer.base + service.offset, service.length, &service.key,
                                           &service.exposure) == SHUNT_BTL_DONE;
    }
    if (!service.exposed) return stream(work, service, buffer);

    const WindowHeader header{{Kind::window, 0, {}, service.offer, service.offset, service.length}, service.key};
    if (lane.send(&header, sizeof header) == SHUNT_BTL_AGAIN) return false;
    ++common_.fragments_sent;
    lane.bytes_sent += service.length;
    dequeue(work, service);
    return true;
}

bool Server::stream(LaneWork& work, Service& service, const Buffer& buffer) {
    const std::uint64_t largest =
        std::min<std::uint64_t>(work.lane.max_payload, buffer.layout ? Staging::largest_packed_piece : buffer.bytes);
    while (service.length != 0) {
        const RangeHeader header{Kind::data, 0, {}, service.offer, service.offset, std::min(service.length, largest)};
        const shunt_btl_result result =
            work.staging.send(work.lane, header, buffer, header.offset, header.length, &service);
        if (result == SHUNT_BTL_AGAIN) return false;
        ++common_.fragments_sent;
        if (result == SHUNT_BTL_PENDING) ++service.borrowed;
        service.offset += header.length;
        service.length -= header.length;
    }
    dequeue(work, service);
    if (service.borrowed == 0) end_service(work, service);
    return true;
}

void Server::dequeue(LaneWork& work, Service& service) {
    if (&service == work.services_queued.front()) work.staging.discard();
    work.services_queued.remove(service);
    work.services_held.push_back(service);
    service.in_queue = false;
}

void Server::send_completed(LaneWork& work, Service& service) {
    if (--service.borrowed == 0 && !service.in_queue) end_service(work, service);
}

// Ends a service that is out of the queue, unless the BTL still has some of its bytes.
void Server::let_go(LaneWork& work, Service& service) {
    if (std::exchange(service.exposed, false)) work.lane.btl->withdraw(work.lane.endpoint, service.exposure);
    if (service.borrowed == 0) end_service(work, service);
}

void Server::end_service(LaneWork& work, Service& service) {
    Offer& offer = *find(service.offer);
    work.services_held.remove(service);
    common_.services.destroy(&service);
    --offer.services;
    complete_if_unused(offer);
}

// The peer has all it wants, but a lane that it gave up may still be at work on the buffer. The send completes only
// when each such lane has finished with it or been closed, which the peer's notice of the loss will see to.
void Server::purge(std::uint64_t id) {
    for (const auto& work : peer_.lanes) {
        for (Service& service : work->services_queued) {
            if (service.offer == id) dequeue(*work, service);
        }
        for (Service& service : work->services_held) {
            if (service.offer == id) let_go(*work, service);
        }
    }
    Offer* offer = find(id);
    if (!offer || !offer->exposed_on) return;
    bml::Lane& lane = *std::exchange(offer->exposed_on, nullptr);
    lane.btl->withdraw(lane.endpoint, offer->exposure);
    if (!offer->streamed) lane.bytes_sent += offer->request->buffer.bytes;
    complete_if_unused(*offer);
}

void Server::lane_closed(LaneWork& work) {
    for (Service& service : work.services_queued) dequeue(work, service);
    for (Service& service : work.services_held) end_service(work, service);
    if (!work.lane.cannot_fail) return;
    for (Offer& offer : offers_) {
        if (std::exchange(offer.exposed_on, nullptr)) complete_if_unused(offer);
    }
}

void Server::complete_if_unused(Offer& offer) {
    if (offer.finished && offer.services == 0 && !offer.exposed_on) close(offer, Status::ok);
}

void Server::close(Offer& offer, Status status) {
    common_.complete(*offer.request, status);
    offer = {.generation = offer.generation + 1};
    if (offer.generation == std::numeric_limits<std::uint32_t>::max())
        ++retired_slots_;
    else
        free_slots_.push_back(static_cast<std::uint32_t>(&offer - offers_.data()));
}

void Server::fail() {
    for (Offer& offer : offers_) {
        if (offer.request) close(offer, Status::unreachable);
    }
}

} // namespace shunt::pml::ob1
