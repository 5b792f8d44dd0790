// The openib BTL with the limits, the loads and the failures of real adapters, as the spy models them on Soft-RoCE.
#include <unistd.h>

#include <optional>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/text.hpp"
#include "test/mca/btl/openib/device_support.hpp"

using namespace shunt;
using namespace shunt::test;

namespace {

// Memory that `far` has exposed, and a place for the other end to read it into.
struct Readable {
    Readable(const Node& owner, const Lane& far) {
        REQUIRE(owner.btl->expose(far.endpoint, source.data(), source.size(), &key, &exposure) == SHUNT_BTL_DONE);
    }
    shunt_btl_result read(const Node& reader, const Lane& near) {
        return reader.btl->read(near.endpoint, destination.data(), source.size(), &key, 0, &key);
    }

    const std::vector<char> source = std::vector<char>(1 << 16, 's');
    std::vector<char> destination = std::vector<char>(source.size(), 'd');
    shunt_btl_key key{};
    void* exposure = nullptr;
};

// How many fragments `from` can send before its peer runs again. They are then delivered.
std::uint32_t burst(Node& from, Lane& near, Node& to, Lane& far, std::size_t length = 8) {
    const std::uint32_t before = near.sent;
    from.send(near, before + 1000, length);
    const std::uint32_t sent = near.sent - before;
    transfer(from, near, to, far, near.sent, length);
    return sent;
}

} // namespace

TEST_CASE("a burst is posted as a chain, and its first fragment and a lone one at once") {
    Node a(patient()), b(patient());
    const auto [near, far] = connect(a, b);
    const Rise sends(spy.sends), doorbells(spy.doorbells);
    const auto send = [&, &near = near](auto* operation) {
        const std::vector<std::uint8_t> payload(3000, near.sent);
        if (operation(near.endpoint, &near.sent, sizeof near.sent, payload.data(), payload.size(), nullptr) !=
            SHUNT_BTL_DONE)
            return false;
        ++near.sent;
        return true;
    };
    REQUIRE(send(a.btl->send_more));
    CHECK(sends() == 1);
    REQUIRE((send(a.btl->send_more) && send(a.btl->send_more) && send(a.btl->send)));
    CHECK(sends() == 4);
    CHECK(doorbells() == 2);

    // Bursts that end in a refusal, for want of credits or of buffers, leave nothing behind.
    run({&a, &b}, [&, &near = near] {
        const Rise posted(spy.sends);
        long taken = 0;
        while (send(a.btl->send_more)) ++taken;
        CHECK(posted() == taken);
        return near.sent >= 200;
    });
    transfer(a, near, b, far, near.sent);
}

TEST_CASE("no more is sent inline than the device has granted") {
    for (const auto& [model, granted] : {std::pair("hfi1", 0), {"hns", 32}, {"irdma", 55}}) {
        INFO(model);
        const SpyFile device("rxe0.model", model);
        Node a(patient({{"if_include", "rxe0"}, {"describe", ""}})), b(patient({{"if_include", "rxe0"}}));
        CHECK(a.facts["rxe0:1 inline bytes"] == format("%d (asked for 220)", granted));
        const auto [near, far] = connect(a, b);
        const Rise inline_sends(spy.inline_sends);
        transfer(a, near, b, far, 10, 100);
        CHECK(inline_sends() == 0);
        transfer(a, near, b, far, 20, 8);
        CHECK(inline_sends() == (granted == 0 ? 0 : 10));
    }
}

TEST_CASE("a partition of which the port is a full member is chosen, and a conflict is explained") {
    const SpyFile device("rxe0.model", "mlx5-partitioned");
    Node a(patient({{"if_include", "rxe0"}, {"describe", ""}})), b(patient({{"if_include", "rxe0"}}));
    CHECK(a.facts["rxe0:1 partition key"] == "0x8002 (index 3, full member)");
    const auto [near, far] = connect(a, b);
    transfer(a, near, b, far, 10);

    Node limited(patient({{"if_include", "rxe0"}, {"pkey", "0x7fff"}}));
    const Lane &to_other = limited.connect(b.address()), &to_limited = limited.connect(limited.address());
    run({&limited}, [&] { return !to_other.failure.empty() && !to_limited.failure.empty(); });
    check_says(to_other.failure, "the peer's 0x8002: set btl_openib_pkey");
    check_says(to_limited.failure, "both ports are limited members");
}

TEST_CASE("every device is described, or why it was skipped") {
    const SpyFile first("rxe0.model", "mlx5-switchdev"), other("rxe1.model", "efa");
    Node a(patient({{"describe", ""}})), b(patient());
    CHECK(devices_of(a) == "rxe0:1");
    check_says(a.facts["rxe0:2-130 skipped"], "switchdev");
    check_says(a.facts["rxe1 skipped"], "ofi");
    CHECK(a.facts["rxe0:1 state"] == "up");
    CHECK(a.facts["rxe0:1 link layer"] == "RoCE v2");
    CHECK(a.facts["rxe0:1 MTU"] == "4096");
    CHECK(a.facts["rxe0:1 GID address"] == "::ffff:10.9.0.1 (index 1)");
    CHECK(a.facts["rxe0:1 send queue depth"] == "96 (asked for 96)");
    for (const char* name : {"driver", "firmware", "rate", "receive buffers", "reads in flight", "locked memory"})
        CHECK(a.facts.contains(std::string("rxe0:1 ") + name));
    const auto [near, far] = connect(a, b);
    transfer(a, near, b, far, 10);
}

TEST_CASE("mlx5 is not left to think that one thread makes all calls") {
    REQUIRE(setenv("MLX5_SINGLE_THREADED", "1", 1) == 0);
    const Node node(patient({{"if_include", "rxe0"}}));
    CHECK(node.btl != nullptr);
    CHECK(std::getenv("MLX5_SINGLE_THREADED") == nullptr);
}

TEST_CASE("a port that is far slower than another stands by, unless it was asked for") {
    const SpyFile slow("rxe0.model", "mlx5-management"), fast("rxe1.model", "mlx5");
    Node node(patient({{"describe", ""}}));
    CHECK(node.btl->modules[0]->exclusivity == 1023);
    CHECK(node.btl->modules[1]->exclusivity == 1024);
    check_says(node.facts["rxe0:1 role"], "stands by, as it runs at 25000 Mbit/s and another port at 400000");
    CHECK(Node(patient({{"if_include", "rxe0,rxe1"}})).btl->modules[0]->exclusivity == 1024);
}

TEST_CASE("pinned memory grows with the load, shrinks when that is over, and goes with the last connection") {
    const Node::Parameters parameters = patient({{"if_include", "rxe0"}, {"idle_time", "0.3"}});
    Node a(parameters), b(parameters);
    const Rise pinned(spy.pinned_bytes);
    const auto [near, far] = connect(a, b);
    const long at_first = pinned();
    CHECK(at_first < 2 * 400 * 1024);
    for (int round = 0; round < 2; ++round) {
        run({&a, &b},
            [&, &near = near, &far = far] { return burst(a, near, b, far, 300) > 8 && pinned() > 2 * at_first; });
        run({&a, &b}, [&] { return pinned() == at_first; });
    }
    CHECK(near.failure + far.failure == nothing);
    a.close(near);
    b.close(far);
    run({&a, &b}, [&] { return pinned() == 0; });
}

// Each peer takes as wide a window as it can get before the next one comes, and then all use theirs at once.
TEST_CASE("the credits of many peers do not exceed the shared receive queue") {
    const Node::Parameters parameters = patient({{"if_include", "rxe0"}, {"receive_buffers", "192"}});
    Node a(parameters), b(parameters);
    const long not_ready = not_ready_count();
    for (int peer = 0; peer < 16; ++peer) {
        const auto [near, far] = connect(a, b);
        for (int i = 0; i < 4; ++i) burst(a, near, b, far);
    }
    const Rise sends(spy.sends);
    for (Lane& lane : a.outgoing) a.send(lane, lane.sent + 1000);
    CHECK(sends() <= 192);
    for (std::size_t i = 0; i < a.outgoing.size(); ++i)
        transfer(a, a.outgoing[i], b, b.incoming[i], a.outgoing[i].sent + 1);
    CHECK(not_ready_count() == not_ready);
}

TEST_CASE("memory is registered once for many reads, and only the control thread gives commands") {
    const Node::Parameters parameters = patient({{"if_include", "rxe0"}, {"registration_cache_size", "-1"}});
    Node a(parameters), b(parameters);
    const Rise commands(spy.commands_on_main_thread), pairs(spy.queue_pairs);
    const auto [near, far] = connect(a, b);
    Readable memory(b, far);
    const Rise registrations(spy.registrations_made);
    for (int i = 0; i < 3; ++i) { // with no tick between them, in which the cache might let go of it for being idle
        b.btl->withdraw(far.endpoint, memory.exposure);
        REQUIRE(b.btl->expose(far.endpoint, memory.source.data(), memory.source.size(), &memory.key,
                              &memory.exposure) == SHUNT_BTL_DONE);
        REQUIRE(memory.read(a, near) == SHUNT_BTL_PENDING);
    }
    CHECK(registrations() == 1);
    run({&a}, [&near = near] { return near.completed == 3; });
    CHECK(memory.destination == memory.source);
    transfer(a, near, b, far, 100, 1000);
    a.close(near);
    b.close(far);
    run({&a, &b}, [&] { return pairs() == 0; });
    CHECK(commands() == 0);
}

// A call that waited for the adapter would never return here.
TEST_CASE("a hung adapter holds up no call, and keeps a read's buffer until it is reset") {
    Node a(patient({{"connect_timeout", "1"}, {"command_timeout", "0.25"}})), b(patient());
    const auto connect_somehow = [&](std::uint32_t module) { // these timeouts may strike a busy emulator
        for (;;) {
            Lane& near = a.connect(b.address(module), module);
            const std::size_t before = b.incoming.size();
            run({&a, &b}, [&] { return b.incoming.size() > before || !near.failure.empty(); });
            if (near.failure.empty()) return Connection{near, b.incoming.back()};
            a.close(near);
        }
    };
    const Connection reading = connect_somehow(0), exposing = connect_somehow(0), idle = connect_somehow(0);
    Readable memory(b, reading.far);
    shunt_btl_key key{};
    void* exposure = nullptr;
    const auto expose = [&](const Lane& lane) {
        return a.btl->expose(lane.endpoint, memory.source.data(), memory.source.size(), &key, &exposure);
    };
    run({&a}, [&] { return expose(exposing.near) == SHUNT_BTL_DONE; });
    while (memory.read(a, reading.near) != SHUNT_BTL_PENDING) usleep(10'000);

    std::optional<SpyFile> fault(std::in_place, "rxe0.hung");
    a.btl->tick(a.btl, monotonic_now()); // in which the spy sees the file, before anything is polled
    CHECK(a.begin_close(idle.near));
    CHECK(expose(exposing.near) == SHUNT_BTL_DECLINED);
    CHECK_FALSE(a.begin_close(reading.near));
    a.begin_close(exposing.near);
    const Lane& refused = a.connect(b.address());
    run({&a}, [&] { return exposing.near.closed && !refused.failure.empty(); });
    CHECK(refused.failure == "the adapter does not answer commands");
    const Connection other = connect_somehow(1);
    transfer(a, other.near, b, other.far, 100);
    CHECK_FALSE(reading.near.closed);

    fault.reset();
    run({&a}, [&] { return reading.near.closed; });
    CHECK(reading.near.completed == 0);
}

TEST_CASE("a queue pair that cannot be destroyed keeps its buffers, and is tried again") {
    Node a(patient({{"if_include", "rxe0"}})), b(patient({{"if_include", "rxe0"}}));
    const Rise pinned(spy.pinned_bytes), pairs(spy.queue_pairs), refused(spy.commands_refused);
    const auto [near, far] = connect(a, b);
    Readable memory(b, far);
    {
        const SpySwitch failing(spy.fails_teardown), unseen(spy.hides_completions);
        REQUIRE(memory.read(a, near) == SHUNT_BTL_PENDING);
        const long before = pinned();
        CHECK_FALSE(a.begin_close(near));
        run({&a}, [&] { return refused() >= 3; }); // to stop it, and twice to destroy it
        CHECK_FALSE(near.closed);
        CHECK(pinned() == before);
    }
    run({&a}, [&near = near] { return near.closed; });
    CHECK(near.completed == 0);
    b.close(far);
    run({&a, &b}, [&] { return pairs() == 0 && pinned() == 0; });
}

// Time is counted in requests, and without the peer's answers the ninth would be the last.
TEST_CASE("a peer whose adapter is busy with commands is waited for") {
    const SpyFile device("rxe0.model", "hfi1"); // as on all InfiniBand, no datagram is lost for want of a route
    Node a(patient({{"if_include", "rxe0"}, {"connect_timeout", "1"}})), b(patient({{"if_include", "rxe0"}}));
    const Rise datagrams(spy.datagrams);
    const Lane& near = a.connect(b.address());
    run({&a}, [&] { return datagrams() > 0; });
    {
        const SpySwitch busy(spy.holds_commands);
        for (int i = 0; i < 11 && near.failure.empty(); ++i) {
            const Rise requests(spy.datagrams);
            run({&a}, [&] { return requests() > 0 || !near.failure.empty(); });
            const Rise answers(spy.datagrams);
            run({&b}, [&] { return answers() > 0 || !near.failure.empty(); });
        }
        CHECK(near.failure == nothing);
    }
    const Rise replies(spy.datagrams);
    run({&b}, [&] { return replies() > 0; });
    run({&a, &b}, [&] { return near.connected || !near.failure.empty(); });
    CHECK(near.failure == nothing);
}

TEST_CASE("two ports that have both been opened again find each other by their old addresses") {
    Node a(patient({{"if_include", "rxe0"}})), b(patient({{"if_include", "rxe0"}}));
    const std::string old_a = a.address(), old_b = b.address();
    {
        const Rise pairs(spy.queue_pairs);
        const SpyFile fault("rxe0.fatal");
        run({&a, &b}, [&] { return pairs() == -2; });
    }
    run({&a, &b}, [&] { return a.address() != old_a && b.address() != old_b; });
    Lane& near = a.connect(old_b);
    run({&a, &b}, [&] { return !b.incoming.empty() || !near.failure.empty(); });
    REQUIRE(near.failure == nothing);
    transfer(a, near, b, b.incoming[0], 10);
}
