// A small job for scripted stories on the simulator's clock. With SIM_TALKS set, its ranks say what they do.
#pragma once

#include <cstring>
#include <functional>
#include <list>

#include "test/sim/rank.hpp"
#include "test/support/catch.hpp"

namespace shunt::sim {

constexpr std::uint64_t seeds = 10;
constexpr std::size_t short_message = 64, long_message = 40000;
constexpr Nanos outage_timeout = 2 * second;

// Ranks on hosts of their own, joined by two rails whose BTL is as slow to notice silence as tcp is.
class Cluster {
public:
    Cluster(std::uint64_t seed, int ranks, Sort sort = socket, const std::function<void(Launch&)>& adjust = {})
        : world(seed, tally_, std::getenv("SIM_TALKS") != nullptr),
          network(world, ranks),
          launch_(world.dice, ranks),
          sort_(sort) {
        network.rails[rdma].clear();
        network.rails[socket].assign(1, {});
        network.rails[sort].assign(2, {});
        network.rails_cross = false;
        network.closes_slowly = false;
        network.silence_timeout = 320 * millisecond;
        network.eager_limit[sort] = 1000;
        network.checks_data[socket] = false;
        launch_.bml.keepalive_interval = second;
        launch_.pml.outage_timeout = outage_timeout;
        launch_.pml.unexpected_budget = 1 << 20;
        if (adjust) adjust(launch_);
        for (int rank = 0; rank < ranks; ++rank) launch_.hosts[rank] = rank;
        for (int rank = 0; rank < ranks; ++rank) ranks_.push_back(std::make_unique<Rank>(network, launch_, rank));
    }

    Rank& rank(int number) { return *ranks_[number]; }
    std::vector<Rail>& rails() { return network.rails[sort_]; }

    const pml::Request& send(int from, int to, std::size_t bytes, int tag = 0) {
        pml::Request& request = prepare(from, to, from, bytes);
        request.envelope.tag = tag;
        for (std::size_t i = 0; i < bytes; ++i) request.buffer.base[i] = static_cast<std::byte>(world.dice.below(256));
        rank(from).pml().start_send(request, pml::SendMode::blocking);
        return request;
    }

    const pml::Request& receive(int at, int from, std::size_t bytes) {
        pml::Request& request = prepare(at, from, from, bytes);
        rank(at).pml().start_receive(request);
        return request;
    }

    // Returns how long it took.
    Nanos transfer(int from, int to, std::size_t bytes) {
        const Nanos began = world.now;
        const pml::Request& incoming = receive(to, from, bytes);
        const pml::Request& outgoing = send(from, to, bytes);
        REQUIRE(run_until([&] { return incoming.complete && outgoing.complete; }));
        REQUIRE((incoming.status == Status::ok && outgoing.status == Status::ok));
        REQUIRE(std::memcmp(incoming.buffer.base, outgoing.buffer.base, bytes) == 0);
        for (const pml::Request* done : {&incoming, &outgoing}) world.retire(done->buffer.base);
        for (const int number : {from, to}) network.check_buffers_of(number);
        return world.now - began;
    }

    // As in a real wait, the condition is looked at only when a rank has been awake.
    bool run_until(const std::function<bool()>& done, Nanos limit = 10 * outage_timeout) {
        if (done()) return true;
        for (const Nanos end = world.now + limit; world.now < end;) {
            bool is_still = !network.transmit();
            Nanos next = std::min(end, network.next_release());
            for (const auto& one : ranks_) {
                next = std::min(next, one->stopped_until > world.now ? one->stopped_until : one->next_run());
                if (!one->is_runnable()) continue;
                one->run();
                if (done()) return true;
                is_still = false;
            }
            world.now = std::max(world.now + 5 * microsecond, is_still ? next : 0);
        }
        return false;
    }

    // Sends long messages to and fro until the condition holds. False if it never does.
    bool exchange_until(const std::function<bool()>& done) {
        for (const Nanos end = world.now + 10 * second; !done() && world.now < end; run_for(20 * millisecond)) {
            transfer(0, 1, long_message);
            transfer(1, 0, long_message);
        }
        return done();
    }

    // Rank 0's, for one of the two rails.
    bml::DeviceCounters counters(int rail) {
        const std::vector<bml::DeviceCounters> all = rank(0).bml().counters();
        const std::string name = (sort_ == rdma ? "rdma:" : "socket:") + std::to_string(rail);
        const auto found = std::ranges::find_if(all, [&](const auto& device) { return device.name == name; });
        REQUIRE(found != all.end());
        return *found;
    }

    void run_for(Nanos time) {
        run_until([] { return false; }, time);
    }

    void set_all_rails(Rail::Fault fault) {
        for (const Sort sort : {rdma, socket}) {
            for (Rail& rail : network.rails[sort]) rail.fault = fault;
        }
    }

private:
    pml::Request& prepare(int at, int peer, int source, std::size_t bytes) {
        std::vector<std::byte>& memory = memories_.emplace_back(bytes);
        world.track(memory.data(), bytes);
        rank(at).rouse();
        return requests_.emplace_back(
            pml::Request{.envelope = {0, source, 0}, .buffer = Buffer::contiguous(memory.data(), bytes), .peer = peer});
    }

    Tally tally_;

public:
    World world;
    Network network;

private:
    Launch launch_;
    Sort sort_;
    std::list<std::vector<std::byte>> memories_;
    std::list<pml::Request> requests_;
    std::vector<std::unique_ptr<Rank>> ranks_;
};

} // namespace shunt::sim
