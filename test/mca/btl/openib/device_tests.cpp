// What is peculiar to the openib BTL, on the two devices of test/lab/rdma-vm. shunt_btl_check tests the rest.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "mca/btl/openib/adapter.hpp"
#include "test/mca/btl/openib/device_support.hpp"

using namespace shunt;
using namespace shunt::test;

namespace {

// Runs one command now, and another at the end of its scope.
class Fault {
public:
    Fault(const char* begin, const char* end) : end_(end) { REQUIRE(std::system(begin) == 0); }
    ~Fault() { CHECK(std::system(end_) == 0); }

private:
    const char* end_;
};

// Root, too, is held to the limit meanwhile.
class MemlockLimit {
public:
    explicit MemlockLimit(rlim_t bytes) { REQUIRE(set(bytes, false)); }
    ~MemlockLimit() { CHECK(set(RLIM_INFINITY, true)); }

private:
    static bool set(rlim_t bytes, bool exempt) {
        __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
        __user_cap_data_struct sets[2]{};
        const rlimit limit{bytes, bytes};
        if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || syscall(SYS_capget, &header, sets) != 0) return false;
        sets[0].effective = exempt ? sets[0].permitted : sets[0].effective & ~(1U << CAP_IPC_LOCK);
        return syscall(SYS_capset, &header, sets) == 0;
    }
};

openib::Address parsed(const std::string& address) {
    return openib::parse_address(address.data(), address.size()).value();
}

} // namespace

TEST_CASE("ports are selected by device or by device and port") {
    CHECK(devices_of(Node()) == "rxe0:1 rxe1:1");
    CHECK(devices_of(Node(patient({{"if_include", "rxe1"}}))) == "rxe1:1");
    CHECK(devices_of(Node(patient({{"if_include", "rxe0:1,rxe1:2,mlx5_0"}}))) == "rxe0:1");
    CHECK(devices_of(Node(patient({{"if_exclude", "rxe0:1"}}))) == "rxe1:1");

    const Node none(patient({{"if_include", "mlx5_0"}}));
    check_says(none.refusal.reason, "rxe0: it is not in btl_openib_if_include");
    check_says(none.warnings, "no port is left");
    CHECK_FALSE(none.refusal.is_error);
    CHECK(Node(patient({{"if_include", "rxe0"}, {"if_exclude", "rxe1"}})).refusal.is_error);
    CHECK(Node(patient({{"if_exclude", "rxe0:x"}})).refusal.is_error);
}

TEST_CASE("the nearest device is preferred") {
    const Node node(patient({{"distance rxe0", "1"}}));
    CHECK(node.btl->modules[1]->preference > node.btl->modules[0]->preference);
}

TEST_CASE("a GID index that does not exist is named") {
    Node peer(patient()), node(patient({{"gid_index", "77"}}));
    check_says(node.warnings, "rxe0:1 is not used: the port has no GID 77");
    const Lane& lane = node.connect(peer.address());
    run({&node}, [&] { return !lane.failure.empty(); });
    check_says(lane.failure, "btl_openib_gid_index");
}

TEST_CASE("small sends are inline and seldom signalled, and receives are posted in batches") {
    Node a(patient()), b(patient());
    const auto [near, far] = connect(a, b);
    const Rise sends(spy.sends), inline_sends(spy.inline_sends), signalled(spy.signalled_sends);
    const Rise receives(spy.receives), calls(spy.calls_posting_receives);
    const long not_ready = not_ready_count();
    transfer(a, near, b, far, 1000);
    CHECK(inline_sends() == 1000);
    CHECK(sends() < 1250);
    CHECK(signalled() < 1250 / 16);
    CHECK(receives() > 2 * calls());

    transfer(a, near, b, far, 1300, 5000);
    CHECK(not_ready_count() == not_ready);
}

TEST_CASE("a stopped peer is not a dead link, and a dead link to a stopped peer is found") {
    Node a(patient({{"ib_timeout", "16"}})), b(patient());
    const auto [near, far] = connect(a, b);
    const long not_ready = not_ready_count(), enough_probes = spy.probes + 14; // they outlast all retries
    run({&a}, [&, &near = near] { return a.send(near, 1000) || spy.probes >= enough_probes || !near.failure.empty(); });
    CHECK(near.failure == nothing);
    CHECK(near.sent < 1000);
    CHECK(not_ready_count() == not_ready);
    transfer(a, near, b, far, 200);

    run({&a}, [&, &near = near] { return !a.send(near, 1000); });
    const Fault fault("hca drop rxe0", "hca pass rxe0");
    run({&a}, [&, &near = near] { return a.send(near, 1000) || !near.failure.empty(); });
    check_says(near.failure, "retries exceeded");
}

TEST_CASE("more peers take no more receive memory, and all get through even if it runs out") {
    Node a(patient({{"send_buffers", "8"}, {"receive_buffers", "16"}})), b(patient({{"receive_buffers", "16"}}));
    connect(a, b);
    const long pinned = spy.pinned_bytes;
    while (b.incoming.size() < 12) connect(a, b);
    CHECK(spy.pinned_bytes == pinned);

    const long not_ready = not_ready_count();
    const auto send_on_all = [&] {
        for (Lane& lane : a.outgoing) a.send(lane, 30, 1000);
    };
    run({&a}, [&] { return send_on_all(), not_ready_count() > not_ready + 100; });
    run({&a, &b}, [&] {
        send_on_all();
        return std::all_of(b.incoming.begin(), b.incoming.end(), [](const Lane& lane) { return lane.received == 30; });
    });
    for (const Lane& lane : a.outgoing) CHECK(lane.failure == nothing);
    for (const Lane& lane : b.incoming) CHECK(lane.wrong == 0);
}

TEST_CASE("lost and repeated datagrams make one connection") {
    Node a(patient()), b(patient());
    connect(a, b); // makes the routes, for want of which datagrams would go unsent
    const long pairs = spy.queue_pairs;
    spy.datagrams = 0;
    spy.lost_datagrams = 0b110011; // two requests, then after two that arrive, both replies
    Lane& near = a.connect(b.address());
    run({&a}, [] { return spy.datagrams >= 4; });
    run({&b}, [] { return spy.datagrams >= 6; });
    run({&a}, [] { return spy.datagrams >= 9; });
    run({&a, &b}, [&] { return b.incoming.size() > 1; });
    spy.lost_datagrams = 0;
    transfer(a, near, b, b.incoming[1], 100);
    CHECK(b.incoming.size() == 2);
    CHECK(spy.queue_pairs == pairs + 2);

    a.close(near);
    run({&a, &b}, [&] { return !b.incoming[1].failure.empty(); });
    check_says(b.incoming[1].failure, "closed");
    b.close(b.incoming[1]);
    run({&a, &b}, [&] { return spy.queue_pairs == pairs; });
}

TEST_CASE("a request that is never followed up leaves nothing behind") {
    Node a(patient()), b(patient({{"connect_timeout", "0.2"}}));
    const long datagrams = spy.datagrams;
    a.connect(b.address());
    run({&a}, [&] { return spy.datagrams > datagrams; });
    const long pairs = spy.queue_pairs, made = spy.queue_pairs_made;
    run({&b}, [&] { return spy.queue_pairs_made > made && spy.queue_pairs == pairs; });
    CHECK(b.incoming.empty());
}

TEST_CASE("a slow search for a route holds up nothing else") {
    Node a(patient()), b(patient());
    const Connection open = connect(a, b, 0);
    spy.holds_routes = true;
    const Lane& slow = a.connect(b.address(1), 1);
    transfer(a, open.near, b, open.far, 100);
    CHECK_FALSE(slow.connected);
    spy.holds_routes = false;
    run({&a, &b}, [&] { return slow.connected; });
}

TEST_CASE("a route is looked for again after a request has timed out") {
    Node a(patient({{"connect_timeout", "3"}})), b(patient());
    const Rise routes(spy.routes_made);
    const Lane& unanswered = a.connect(b.address());
    run({&a}, [&] { return !unanswered.failure.empty(); });
    CHECK(routes() == 1);

    a.connect(b.address());
    run({&a}, [&] { return routes() == 2; });
}

TEST_CASE("a short range is not worth a registration") {
    Node a(patient()), b(patient());
    const Lane& lane = connect(a, b).near;
    const std::vector<char> memory(64 << 10);
    shunt_btl_key key{};
    void* exposure = nullptr;
    CHECK(a.btl->expose(lane.endpoint, memory.data(), memory.size() - 1, &key, &exposure) == SHUNT_BTL_DECLINED);
    CHECK(a.btl->expose(lane.endpoint, memory.data(), memory.size(), &key, &exposure) == SHUNT_BTL_DONE);
}

TEST_CASE("a request meant for another process is ignored") {
    Node a(patient({{"connect_timeout", "0.3"}})), b(patient());
    openib::Address stale = parsed(b.address());
    ++stale.nonce;
    const Rise pairs(spy.queue_pairs_made);
    const Lane& lane = a.connect({reinterpret_cast<const char*>(&stale), sizeof stale});
    run({&a, &b}, [&] { return !lane.failure.empty(); });
    check_says(lane.failure, "no answer");
    CHECK(pairs() == 1);
}

TEST_CASE("the mailbox recovers from an error under the same address") {
    Node a(patient({{"if_include", "rxe0"}})), b(patient({{"if_include", "rxe0"}}));
    const std::string address = b.address();
    ibv_qp_attr stopped{.qp_state = IBV_QPS_ERR};
    REQUIRE(ibv_modify_qp(spy.newest_datagram_pair.load(), &stopped, IBV_QP_STATE) == 0);
    connect(a, b);
    CHECK(b.address() == address);
}

TEST_CASE("a port that is down at first has no address until it is up, and then keeps it") {
    std::optional<Fault> fault(std::in_place, "hca down rxe0 && await-port rxe0 DOWN", "hca up rxe0");
    Node a(patient()), b(patient());
    CHECK(a.btl->module_count == 2);
    const Rise queries(spy.port_queries);
    CHECK(a.address(0).empty());
    CHECK(queries() == 0);
    connect(a, b, 1);

    Node unaware(patient({{"if_include", "rxe0"}}));
    fault.reset();
    run({&a, &b}, [&] { return !a.address().empty() && !b.address().empty(); });
    {
        const SpySwitch unannounced(spy.hides_port_events);
        run({&unaware}, [&] { return !unaware.address().empty(); });
    }
    const auto [near, far] = connect(a, b);
    const std::string address = a.address();
    fault.emplace("hca down rxe0", "hca up rxe0 && await-port rxe0 ACTIVE");
    run({&a}, [&near = near] { return !near.failure.empty(); });
    CHECK(near.failure == "port down");
    CHECK(a.outgoing[0].failure == nothing);
    CHECK(a.address() == address);
}

TEST_CASE("a read that is closed unfinished gives its memory back, and nothing lands there later") {
    const Node::Parameters with_fixed_buffers = patient({{"receive_buffers", "16"}});
    Node a(with_fixed_buffers), b(with_fixed_buffers);
    const auto [near, far] = connect(a, b);
    const auto [witness, unused] = connect(a, b);
    const std::vector<char> source(1 << 18, 's');
    std::vector<char> destination(source.size(), 'd');
    const long registrations = spy.registrations, pairs = spy.queue_pairs;
    shunt_btl_key key{};
    void* exposure = nullptr;
    REQUIRE(b.btl->expose(far.endpoint, source.data(), source.size(), &key, &exposure) == SHUNT_BTL_DONE);
    {
        const Fault fault("hca drop rxe0", "hca pass rxe0");
        REQUIRE(a.btl->read(near.endpoint, destination.data(), source.size(), &key, 0, &key) == SHUNT_BTL_PENDING);
        CHECK(spy.registrations == registrations + 2);
        a.close(near);
    }
    run({&a, &b}, [&] { return spy.queue_pairs == pairs - 1 && spy.registrations == registrations + 1; });
    transfer(a, witness, b, unused, 100);
    CHECK(destination == std::vector<char>(source.size(), 'd'));
    CHECK(near.completed == 0);
    b.close(far);
    run({&b}, [&] { return spy.registrations == registrations; });
}

TEST_CASE("a fatal error fails the device's endpoints alone, and the device is opened again") {
    Node a(patient()), b(patient());
    const long pairs = spy.queue_pairs, registrations = spy.registrations;
    const Connection lost = connect(a, b, 0);
    const std::string old_a = a.address(), old_b = b.address();
    {
        const Connection kept = connect(a, b, 1);
        const SpyFile fault("rxe0.fatal");
        run({&a, &b}, [&] { return !lost.near.failure.empty() && !lost.far.failure.empty(); });
        CHECK(lost.near.failure == "fatal error of the device");
        transfer(a, kept.near, b, kept.far, 100);
        for (Lane& lane : a.outgoing) a.close(lane);
        for (Lane& lane : b.incoming) b.close(lane);
        run({&a, &b}, [&] { return spy.queue_pairs == pairs - 2 && spy.registrations == registrations - 2; });
    }
    run({&a, &b}, [&] { return a.address() != old_a && b.address() != old_b; });
    CHECK(spy.queue_pairs == pairs);
    const Connection again = connect(a, b, 0);
    transfer(a, again.near, b, again.far, 100);
}

TEST_CASE("an overrun fails the port's endpoints, and new ones work at the same address") {
    Node a(patient()), b(patient());
    const Connection lost = connect(a, b);
    const std::string address = b.address();
    transfer(a, lost.near, b, lost.far, 1);
    {
        const SpyFile fault("rxe0.overrun");
        b.btl->tick(b.btl, monotonic_now());
    }
    run({&a}, [&] { return a.send(lost.near, 4); });
    run({&b}, [&] { return !lost.far.failure.empty(); });
    CHECK(lost.far.failure == "completion queue overrun");
    CHECK(lost.far.wrong == 0);
    a.close(lost.near);
    b.close(lost.far);

    CHECK(b.address() == address);
    const Connection again = connect(a, b);
    transfer(a, again.near, b, again.far, 100);
}

TEST_CASE("a host that polls between ticks is told of an overrun, not of the flushed sends that follow from it") {
    Node a(patient()), b(patient());
    const Connection lost = connect(a, b);
    transfer(a, lost.near, b, lost.far, 1);
    b.btl->progress(b.btl);
    {
        const SpyFile fault("rxe0.overrun");
        b.btl->tick(b.btl, monotonic_now());
    }
    run({&a}, [&] { return a.send(lost.near, 4); });
    run({&a}, [&] {
        b.send(lost.far, lost.far.sent + 1);
        b.btl->progress(b.btl);
        return !lost.far.failure.empty();
    });
    CHECK(lost.far.failure == "completion queue overrun");
}

TEST_CASE("with too little memlock even for eager buffers, the BTL names the ulimit") {
    const MemlockLimit limit(64 << 10);
    const Node node;
    CHECK(node.btl == nullptr);
    check_says(node.refusal.reason, "ulimit -l unlimited");
    check_says(node.warnings, "64 KiB");
}

TEST_CASE("under a low memlock limit the buffers shrink, and what cannot be pinned is declined") {
    const MemlockLimit limit(2 << 20);
    const Node::Parameters with_default_buffers{
        {"ib_timeout", "19"}, {"connect_timeout", "30"}, {"command_timeout", "30"}};
    Node a(with_default_buffers), b(with_default_buffers);
    const auto [near, far] = connect(a, b);
    transfer(a, near, b, far, 100, 16384);
    CHECK(a.warnings == nothing);

    std::vector<char> memory(2 << 20);
    shunt_btl_key key{};
    void* exposure = nullptr;
    CHECK(a.btl->expose(near.endpoint, memory.data(), memory.size(), &key, &exposure) == SHUNT_BTL_DECLINED);
    CHECK(a.btl->read(near.endpoint, memory.data(), memory.size(), &key, 0, &key) == SHUNT_BTL_DECLINED);
    check_says(a.warnings, "ulimit -l unlimited");
    CHECK(std::count(a.warnings.begin(), a.warnings.end(), '\n') == 1);
    transfer(a, near, b, far, 110);
}

// No packet can test this here: a port's attributes are made up, and the path that follows from them is checked.
TEST_CASE("InfiniBand is routed by LID, and globally only where a port demands it") {
    const Node node(patient({{"ib_service_level", "3"}}));
    const openib::Settings settings(node.host());
    openib::ControlThread control;
    const openib::Adapter adapter("rxe0", 1, settings, control);
    ibv_port_attr port = adapter.query_port();
    port.link_layer = IBV_LINK_LAYER_INFINIBAND;
    port.flags = 0;
    port.lid = 7;
    const openib::Link link = adapter.link_of(port);
    CHECK(link.location.network == openib::Network::infiniband);
    CHECK(link.location.lid == 7);

    const ibv_ah_attr path = adapter.path(link, {.lid = 9});
    CHECK((path.dlid == 9 && path.sl == 3 && path.port_num == 1 && !path.is_global));
    CHECK(adapter.path(link, {.lid = 9, .needs_global_route = 1}).is_global);
    port.state = IBV_PORT_INIT;
    CHECK_THROWS_WITH(adapter.link_of(port), "the port waits for a subnet manager");
}
