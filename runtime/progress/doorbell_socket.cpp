#include "runtime/progress/doorbell_socket.hpp"

#include <utility>

#include "framework/util/status.hpp"

namespace shunt {
namespace {

constexpr Nanos short_sleep = millisecond;
// A process may die between its store and its ring, or have no descriptor left to ring with.
constexpr Nanos longest_sleep = 100 * millisecond;

using Ring = std::uint8_t;

const ControlSocket* open(std::optional<ControlSocket>& socket) {
    try {
        return socket ? &*socket : &socket.emplace();
    } catch (const Error&) {
        return nullptr;
    }
}

} // namespace

bool DoorbellSocket::arm() {
    if (listeners_.empty() || !open(socket_)) return false;
    bool any = false;
    for (const Doorbell::Listener& listener : listeners_) {
        Doorbell& doorbell = *listener.doorbell;
        if (doorbell.armed_.load(std::memory_order_relaxed) != 0) continue;
        doorbell.socket_name_.store(socket_->address().name, std::memory_order_relaxed);
        doorbell.socket_key_.store(socket_->address().key, std::memory_order_relaxed);
        doorbell.armed_ = 1;
        any = true;
    }
    newly_armed_ |= any;
    return any;
}

// A ringer has no fence, so one that is storing just now may miss a new request. The first sleep after one is therefore
// short, and by its end that store is there to see.
Nanos DoorbellSocket::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    if (listeners_.empty()) return never;
    if (!socket_) return short_sleep;
    descriptors.push_back({socket_->descriptor(), POLLIN, 0});
    slept_on_ = true;
    return std::exchange(newly_armed_, false) ? short_sleep : longest_sleep;
}

void DoorbellSocket::woke() {
    if (!std::exchange(slept_on_, false)) return;
    Descriptor unused;
    while (socket_->receive<Ring>(unused)) continue;
}

void DoorbellSocket::wake_owner_of(Doorbell& doorbell) {
    if (!open(socket_) || doorbell.armed_.exchange(0) == 0) return;
    const ControlSocket::Address owner{doorbell.socket_name_.load(std::memory_order_relaxed),
                                       doorbell.socket_key_.load(std::memory_order_relaxed)};
    socket_->send_urgently(owner, Ring{});
}

} // namespace shunt
