// Scripted stories on the simulator's clock, for promises that random seeds cannot check: how soon, and who is told.
#include "test/sim/cluster.hpp"

namespace shunt::sim {
namespace {

TEST_CASE("silent loss on the rail in use stalls a round trip for at most 50 ms", "[pml][stall]") {
    const std::size_t bytes = GENERATE(short_message, long_message);
    const Sort sort = GENERATE(socket, rdma);
    const auto fault = GENERATE(Rail::Fault::silent, Rail::Fault::silent_upwards, Rail::Fault::silent_downwards);
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
        CAPTURE(bytes, sort, fault, seed);
        Cluster cluster(seed, 2, sort);
        cluster.network.closes_slowly = bytes == short_message; // only a long message waits for a close to end
        cluster.transfer(0, 1, bytes);
        cluster.run_for(second);
        cluster.transfer(1, 0, bytes);
        const bml::Lane* first = cluster.rank(0).bml().best_lane(1);
        REQUIRE(std::strcmp(first->module->device, "0") == 0);

        cluster.rails()[0].fault = fault;
        const Nanos there = cluster.transfer(0, 1, bytes);
        const Nanos taken = there + cluster.transfer(1, 0, bytes);
        CHECK(taken > 8 * millisecond); // so the fault struck
        CHECK(taken <= 50 * millisecond);
        CHECK(cluster.transfer(0, 1, bytes) + cluster.transfer(1, 0, bytes) < 8 * millisecond);
    }
}

TEST_CASE("a peer that is stopped costs no lane its standing", "[pml][stall]") {
    const std::size_t bytes = GENERATE(short_message, long_message);
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
        CAPTURE(bytes, seed);
        Cluster cluster(seed, 2);
        cluster.transfer(0, 1, bytes);
        cluster.run_for(second);
        const bml::Lane* first = cluster.rank(0).bml().best_lane(1);
        for (const Nanos pause : {12 * millisecond, 30 * millisecond, 200 * millisecond, 3 * second}) {
            cluster.rank(1).stopped_until = cluster.world.now + pause;
            CHECK(cluster.transfer(0, 1, bytes) < pause + 8 * millisecond);
            const auto lane_has_changed = [&] { return cluster.rank(0).bml().best_lane(1) != first; };
            CHECK_FALSE(cluster.run_until(lane_has_changed, 100 * millisecond));
        }
    }
}

TEST_CASE("on an oversubscribed host a peer that is merely late gets no second lane", "[pml][stall]") {
    const bool oversubscribed = GENERATE(false, true);
    Cluster cluster(1, 2, socket, [&](Launch& launch) { launch.oversubscribed = oversubscribed; });
    cluster.transfer(0, 1, short_message);
    cluster.run_for(second);
    cluster.rank(1).stopped_until = cluster.world.now + 200 * millisecond;
    cluster.transfer(0, 1, short_message);
    const auto& btls = cluster.network.btls;
    CHECK(std::ranges::any_of(btls, [](const Btl* btl) { return btl->ends.size() > 1; }) == !oversubscribed);
}

TEST_CASE("a demoted lane is not held off when the only other falls silent", "[bml][sick]") {
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
        CAPTURE(seed);
        Cluster cluster(seed, 2, socket, [](Launch& launch) { launch.bml.max_holdoff = 2 * second; });
        cluster.rails()[0].sickness = Rail::Sickness::corrupting;
        REQUIRE(cluster.exchange_until([&] { return cluster.counters(0).demotions != 0; }));
        cluster.rails()[0] = {};
        cluster.rails()[1].fault = Rail::Fault::silent;
        cluster.receive(1, 0, short_message);
        cluster.send(0, 1, short_message);
        // The simulated BTL gives up even a last lane, so what counts is that the other is open before then.
        const std::uint64_t sent = cluster.counters(0).bytes_sent;
        CHECK(cluster.run_until([&] { return cluster.counters(0).bytes_sent != sent; }, 200 * millisecond));
    }
}

TEST_CASE("of two demoted lanes, the one that loses all long fragments comes last", "[bml][sick]") {
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
        CAPTURE(seed);
        Cluster cluster(seed, 2, socket, [](Launch& launch) { launch.bml.max_holdoff = 2 * second; });
        cluster.rails()[0].sickness = Rail::Sickness::narrow;
        REQUIRE(cluster.exchange_until([&] { return cluster.counters(0).demotions_for_mtu != 0; }));
        cluster.rails()[1].sickness = Rail::Sickness::corrupting;
        while (cluster.counters(1).demotions == 0) {
            const pml::Request& incoming = cluster.receive(1, 0, long_message);
            cluster.send(0, 1, long_message);
            REQUIRE(cluster.run_until([&] { return incoming.complete || cluster.counters(1).demotions != 0; }));
        }
        cluster.rails()[1] = {};
        CHECK(cluster.transfer(0, 1, long_message) < cluster.network.silence_timeout);
        CHECK(cluster.counters(1).recoveries == 0);
    }
}

TEST_CASE("a slow lane that carries only ranges is demoted, though it never stalls", "[bml][sick]") {
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
        CAPTURE(seed);
        Cluster cluster(seed, 2, socket, [](Launch& launch) { launch.pml.stall_timeout = 0; });
        REQUIRE(cluster.exchange_until([&] { return cluster.counters(1).bytes_received > long_message; }));
        cluster.rails()[1].sickness = Rail::Sickness::slow;
        CHECK(cluster.exchange_until([&] { return cluster.counters(1).demotions_for_rate != 0; }));
        CHECK(cluster.counters(0).suspicions == 0);
    }
}

TEST_CASE("a rank does not sleep on a message that arrived while it prepared to", "[pml][probe]") {
    for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
        CAPTURE(seed);
        Cluster cluster(seed, 2);
        cluster.transfer(0, 1, short_message);
        cluster.network.ticks_deliver = true;
        cluster.rank(1).stopped_until = never;
        cluster.send(0, 1, short_message);
        cluster.run_for(millisecond);

        pml::ob1::Ob1& pml = cluster.rank(1).pml();
        pml::Probed found{};
        std::vector<pollfd> descriptors;
        REQUIRE_FALSE(pml.probe(0, {0, 0, 0}, found, nullptr));
        Nanos sleep = 0;
        while (!pml.probe(0, {0, 0, 0}, found, nullptr)) sleep = pml.prepare_to_sleep(descriptors);
        CHECK(sleep == 0);
    }
}

enum class Wildcard { receive, probe };

// Waits at rank 1 for a message from anybody, and requires that the wait fail for rank 0.
void require_wildcard_to_fail(Cluster& cluster, Wildcard wildcard) {
    pml::Probed found{};
    if (wildcard == Wildcard::probe) {
        cluster.rank(1).rouse();
        REQUIRE(cluster.run_until([&] {
            return cluster.rank(1).pml().probe(pml::any_source, {0, pml::any_source, 0}, found, nullptr);
        }));
    } else {
        const pml::Request& request = cluster.receive(1, pml::any_source, short_message);
        REQUIRE(cluster.run_until([&] { return request.complete; }));
        found = {.peer = request.peer, .status = request.status};
    }
    CHECK((found.status == Status::unreachable && found.peer == 0));
}

TEST_CASE("a wildcard fails when the peer has given up, whether or not the two have talked", "[pml][outage]") {
    const auto wildcard = GENERATE(Wildcard::receive, Wildcard::probe);
    const bool have_talked = GENERATE(false, true);
    const bool heals = GENERATE(false, true);
    CAPTURE(wildcard, have_talked, heals);
    Cluster cluster(1, 2);
    if (have_talked) cluster.transfer(0, 1, short_message);
    cluster.set_all_rails(Rail::Fault::silent);
    const pml::Request& send = cluster.send(0, 1, long_message, 1);
    REQUIRE(cluster.run_until([&] { return send.complete; }));
    REQUIRE(send.status == Status::unreachable);
    if (heals) cluster.set_all_rails(Rail::Fault::none);

    require_wildcard_to_fail(cluster, wildcard);
    // By now rank 1 has given up too, and each later wildcard fails as well.
    require_wildcard_to_fail(cluster, wildcard);
    require_wildcard_to_fail(cluster, wildcard == Wildcard::probe ? Wildcard::receive : Wildcard::probe);
}

TEST_CASE("after a loss, wildcards still serve the other peers, and wait where the lost one cannot send",
          "[pml][outage]") {
    Cluster cluster(1, 3);
    cluster.rank(1).pml().set_membership([](std::uint64_t context, int peer) { return context == 0 || peer != 0; });
    cluster.set_all_rails(Rail::Fault::silent);
    const pml::Request& send = cluster.send(1, 0, long_message);
    REQUIRE(cluster.run_until([&] { return send.complete; }));
    cluster.set_all_rails(Rail::Fault::none);

    const pml::Request& wildcard = cluster.receive(1, pml::any_source, short_message);
    cluster.run_for(outage_timeout / 2);
    cluster.send(2, 1, short_message);
    REQUIRE(cluster.run_until([&] { return wildcard.complete; }));
    CHECK((wildcard.status == Status::ok && wildcard.peer == 2));

    pml::Request elsewhere{.envelope = {1, pml::any_source, 0}, .peer = pml::any_source};
    cluster.rank(1).pml().start_receive(elsewhere);
    CHECK_FALSE(cluster.run_until([&] { return elsewhere.complete; }));
}

} // namespace
} // namespace shunt::sim
