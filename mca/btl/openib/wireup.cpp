// How a port makes connections.
//
// The side that connects makes a queue pair and repeats a request to the peer's mailbox until a reply comes. The peer
// makes its own queue pair for the first copy, and answers every copy: with `wait` until that is ready, and then with a
// reply. The first side then sends a ready-to-use message over the connection, and only that makes the peer offer it to
// its host, so neither side ever sends to a queue pair that is not ready.
//
// When thousands of ranks connect at once, their commands queue up in the adapters. That time does not count towards
// btl_openib_connect_timeout at either end, as long as each single command takes less.
#include <algorithm>

#include "mca/btl/openib/port.hpp"

namespace shunt::openib {
namespace {

using State = Endpoint::State;
using Kind = Datagram::Kind;

constexpr Nanos shortest_repeat = 20 * millisecond, longest_repeat = 200 * millisecond;
constexpr int datagrams_per_look = 256;
constexpr int commands_until_hung = 4; // in units of btl_openib_command_timeout

} // namespace

Endpoint& Port::connect(const std::optional<Address>& peer, shunt_btl_lane* lane) {
    Endpoint& endpoint = add(peer.value_or(Address{}));
    endpoint.lane = lane;
    ++lane_count_;
    if (!link_)
        endpoint.fail(trouble_);
    else if (!peer)
        endpoint.fail("the peer's address is malformed, or from another version of Shunt");
    else if (std::string conflict = partition_conflict(link_->partition.key, peer->partition_key); !conflict.empty())
        endpoint.fail(std::move(conflict));
    else
        prepare(endpoint);
    return endpoint;
}

void Port::hand_over(Endpoint& endpoint) {
    const shunt_btl_host& host = environment_.host;
    endpoint.lane = host.accepted(&host, reinterpret_cast<shunt_btl_endpoint*>(&endpoint));
    if (endpoint.lane) ++lane_count_;
}

Endpoint& Port::add(const Address& peer) {
    const std::uint64_t id = ++last_id_;
    Endpoint& endpoint = endpoints_.try_emplace(id, *this, id, peer).first->second;
    endpoint.deadline = monotonic_now() + environment_.settings.connect_timeout;
    return endpoint;
}

// Null if it has failed or been closed meanwhile.
Endpoint* Port::find(std::uint64_t id, State state) {
    const auto found = endpoints_.find(id);
    return found != endpoints_.end() && found->second.state() == state ? &found->second : nullptr;
}

// Queues that are broken are replaced when their last endpoint has gone. The timer calls this again until then.
void Port::prepare(Endpoint& endpoint) {
    if (fail_if_hung(endpoint)) return;
    release_unused();
    if (!queues_) return make_queues();
    if (queues_->broken()) return;

    endpoint.attach(queues_);
    ++attached_count_;
    control_.post([this, queues = queues_] { return control_.share<QueuePair>(queues); },
                  [this, id = endpoint.local().id](std::future<std::shared_ptr<QueuePair>> pair) {
                      Endpoint* waiting = find(id, State::preparing);
                      try {
                          if (waiting) on_prepared(*waiting, pair.get());
                      } catch (const VerbsError& error) {
                          fail_for(*waiting, error);
                      }
                  });
}

void Port::make_queues() {
    if (std::exchange(is_making_queues_, true)) return;
    const SharedQueues::Sizes limits = SharedQueues::Sizes::largest(*adapter_, environment_);
    control_.post([this, adapter = adapter_, limits] { return control_.share<SharedQueues>(adapter, limits); },
                  [this](std::future<std::shared_ptr<SharedQueues>> queues) {
                      is_making_queues_ = false;
                      if (is_lost()) return;
                      std::optional<VerbsError> failure;
                      try {
                          queues_ = queues.get();
                      } catch (const VerbsError& error) {
                          failure = error;
                      }
                      for (auto& [id, endpoint] : endpoints_) {
                          if (endpoint.state() != State::preparing) continue;
                          if (failure)
                              fail_for(endpoint, *failure);
                          else
                              prepare(endpoint);
                      }
                  });
}

void Port::on_prepared(Endpoint& endpoint, std::shared_ptr<QueuePair> pair) {
    endpoint.adopt(std::move(pair), *link_);
    by_queue_pair_[endpoint.local().queue_pair] = &endpoint;
    last_found_ = nullptr; // it may be an endpoint that had this number until await_reads() destroyed its queue pair
    if (!endpoint.lane) return join(endpoint);
    endpoint.enter(State::requesting);
    repeat_request(endpoint, monotonic_now());
}

void Port::join(Endpoint& endpoint) {
    endpoint.enter(State::joining);
    queues_used_ = true;
    control_.post([pair = endpoint.queue_pair(), link = *link_, local = endpoint.local(), peer = endpoint.peer(),
                   remote = endpoint.remote()] { pair->connect(link, local, peer, remote); },
                  [this, id = endpoint.local().id](std::future<void> outcome) {
                      Endpoint* waiting = find(id, State::joining);
                      if (!waiting) return;
                      try {
                          outcome.get();
                      } catch (const VerbsError& error) {
                          return fail_for(*waiting, error);
                      }
                      on_joined(*waiting);
                  });
}

void Port::on_joined(Endpoint& endpoint) {
    if (endpoint.lane) {
        endpoint.send_ready_to_use();
        return environment_.host.connected(endpoint.lane);
    }
    endpoint.enter(State::answering);
    endpoint.deadline = monotonic_now() + 2 * environment_.settings.connect_timeout;
    queues_->request_notification();
    tell(endpoint, Kind::reply);
}

void Port::fail_for(Endpoint& endpoint, const VerbsError& error) {
    if (error.is_about_memory()) environment_.warn_of_memlock(format("%s: %s", name_.c_str(), error.what()));
    endpoint.fail(error.what());
}

void Port::tell(Endpoint& endpoint, Kind kind) {
    if (!link_) return;
    const Datagram datagram{.kind = kind,
                            .credits = endpoint.granted(),
                            .to_nonce = endpoint.peer().nonce,
                            .to_id = endpoint.remote().id,
                            .from = *address_,
                            .terminal = endpoint.local()};
    // A peer that has moved too cannot call this port, so this is the one case in which nothing else would help.
    if (has_moved_ && endpoint.state() == State::requesting && environment_.side_channel)
        environment_.side_channel->send(endpoint.peer(), datagram);
    try {
        mailbox_->send(endpoint.peer(), datagram);
    } catch (const VerbsError& error) {
        endpoint.fail(error.what());
    }
}

int Port::read_mailbox() {
    int count = 0;
    try {
        for (; mailbox_ && !is_lost() && count < datagrams_per_look; ++count) {
            const std::optional<Datagram> datagram = mailbox_->receive();
            if (!datagram) break;
            on_datagram(*datagram);
        }
    } catch (const VerbsError& error) {
        lose_device(error.what());
    }
    return count;
}

void Port::on_datagram(const Datagram& datagram) {
    if (datagram.to_nonce != nonce_ || datagram.terminal.id == 0) return;
    switch (datagram.kind) {
    case Kind::request: return on_request(datagram);
    case Kind::reply:
    case Kind::wait: return on_answer(datagram);
    case Kind::close: return on_close(datagram);
    }
}

void Port::on_request(const Datagram& request) {
    if (!link_) return;
    Endpoint*& known = by_peer_[{request.from.nonce, request.terminal.id}];
    if (!known) {
        known = &add(request.from);
        known->meet(request);
        return prepare(*known);
    }
    Endpoint& endpoint = *known;
    if (endpoint.state() == State::preparing || endpoint.state() == State::joining) return tell(endpoint, Kind::wait);
    if (endpoint.state() != State::answering) return;
    endpoint.deadline = monotonic_now() + 2 * environment_.settings.connect_timeout;
    tell(endpoint, Kind::reply);
}

void Port::on_answer(const Datagram& answer) {
    Endpoint* endpoint = find(answer.to_id, State::requesting);
    if (!endpoint || endpoint->peer().nonce != answer.from.nonce) return;
    if (answer.kind == Kind::wait) {
        endpoint->waited = std::min({endpoint->waited, longest_repeat, environment_.settings.connect_timeout / 2});
        return;
    }
    endpoint->meet(answer);
    by_peer_[{answer.from.nonce, answer.terminal.id}] = endpoint;
    join(*endpoint);
}

void Port::on_close(const Datagram& close) {
    const auto found = by_peer_.find({close.from.nonce, close.terminal.id});
    if (found == by_peer_.end() || (close.to_id != 0 && close.to_id != found->second->local().id)) return;
    poll_until_empty(); // what arrived before it is still good
    found->second->fail_with_symptom("the peer closed the connection");
}

// The route may be what is wrong: the peer's address can have moved to another adapter.
void Port::time_out(Endpoint& endpoint, const char* reason) {
    mailbox_->forget_route(endpoint.peer());
    endpoint.fail(reason);
}

void Port::repeat_request(Endpoint& endpoint, Nanos now) {
    if (endpoint.waited > environment_.settings.connect_timeout)
        return time_out(endpoint, "no answer to a connection request");
    const Nanos interval = std::clamp(endpoint.waited, shortest_repeat, longest_repeat);
    endpoint.waited += interval;
    endpoint.deadline = now + interval;
    tell(endpoint, Kind::request);
}

bool Port::fail_if_hung(Endpoint& endpoint) {
    const Settings& settings = environment_.settings;
    if (!control_.is_stuck_for(std::max(settings.connect_timeout, commands_until_hung * settings.command_timeout)))
        return false;
    endpoint.fail("the adapter does not answer commands");
    return true;
}

// True if its timer is still running.
bool Port::run_timer(Endpoint& endpoint, Nanos now) {
    switch (endpoint.state()) {
    case State::ready: return endpoint.keep_moving(now);
    case State::preparing:
        if (endpoint.is_attached()) {
            fail_if_hung(endpoint);
            break;
        }
        prepare(endpoint);
        if (queues_ && queues_->broken() && now >= endpoint.deadline) endpoint.fail("the port's queues are broken");
        break;
    case State::requesting:
        if (now >= endpoint.deadline) repeat_request(endpoint, now);
        break;
    case State::joining:
        // The peer has replied, and goes on waiting for as long as it is asked again.
        if (fail_if_hung(endpoint) || !endpoint.lane || now < endpoint.deadline) break;
        endpoint.deadline = now + longest_repeat;
        tell(endpoint, Kind::request);
        break;
    case State::answering:
        // A host with no endpoints does not poll, so the ready-to-use message has to wake it.
        queues_->request_notification();
        if (now < endpoint.deadline) break;
        poll_until_empty(); // it may have come while this process was stopped
        if (endpoint.state() == State::answering) time_out(endpoint, "the peer did not finish connecting");
        break;
    case State::stopping:
        if (endpoint.lane && !uses_hosts_memory(endpoint)) note_news();
        return endpoint.lane != nullptr;
    case State::draining: drain(endpoint, now); break;
    case State::destroying: return false;
    case State::failed: break;
    }
    return true;
}

} // namespace shunt::openib
