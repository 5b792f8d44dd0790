// The openib BTL's decisions that need no device, among them those for InfiniBand, which the lab lacks.
#include <arpa/inet.h>

#include <cstring>
#include <list>
#include <random>

#include "framework/util/status.hpp"
#include "mca/btl/openib/address.hpp"
#include "mca/btl/openib/credits.hpp"
#include "mca/btl/openib/settings.hpp"
#include "test/support/catch.hpp"

using namespace shunt::openib;

namespace {

Address at(Network network, const char* gid, std::uint8_t module = 0) {
    Address address{.location = {.network = network}, .module = module};
    REQUIRE(inet_pton(AF_INET6, gid, address.location.gid.data()) == 1);
    return address;
}

ibv_gid_entry entry(std::uint32_t port, std::uint32_t index, ibv_gid_type type, const char* gid) {
    ibv_gid_entry made{.gid_index = index, .port_num = port, .gid_type = type};
    REQUIRE(inet_pton(AF_INET6, gid, made.gid.raw) == 1);
    return made;
}

} // namespace

TEST_CASE("openib: InfiniBand ports reach their own subnet, and pair off in order", "[openib]") {
    const auto ib = [](const char* gid, std::uint8_t module) { return at(Network::infiniband, gid, module); };
    const Address local = ib("fe80::2:c903:1:1", 1);
    CHECK(affinity(local, ib("fec0::2:c903:1:2", 1)) == 0);
    CHECK(affinity(local, at(Network::roce_v2, "fe80::2:c903:1:2", 1)) == 0);
    CHECK(affinity(local, ib("fe80::2:c903:1:2", 0)) > 0);
    CHECK(affinity(local, ib("fe80::ffff:0:0:9", 1)) > affinity(local, ib("fe80::2:c903:1:2", 0)));
    CHECK(affinity(local, ib("fe80::2:c903:1:1", 0)) > affinity(local, ib("fe80::2:c903:1:2", 1)));
}

TEST_CASE("openib: RoCE ports pair off by subnet, whatever their order", "[openib]") {
    const Address local = at(Network::roce_v2, "::ffff:10.9.1.1", 0);
    const std::uint32_t routed = affinity(local, at(Network::roce_v2, "::ffff:10.9.0.2", 0));
    CHECK(routed > 0);
    CHECK(affinity(local, at(Network::roce_v2, "::ffff:10.9.1.200", 1)) > routed);
    CHECK(affinity(local, at(Network::roce_v1, "::ffff:10.9.1.2")) == 0);
    CHECK(affinity(local, at(Network::roce_v2, "fd00::2")) == 0);
}

TEST_CASE("openib: the GID is the most routable of the port's, unless one is asked for", "[openib]") {
    std::vector table = {
        entry(2, 9, IBV_GID_TYPE_ROCE_V2, "::ffff:10.0.1.1"), entry(1, 0, IBV_GID_TYPE_ROCE_V1, "fe80::1"),
        entry(1, 1, IBV_GID_TYPE_ROCE_V2, "fe80::1"),         entry(1, 2, IBV_GID_TYPE_ROCE_V2, "::ffff:169.254.0.1"),
        entry(1, 3, IBV_GID_TYPE_ROCE_V2, "fd00::1"),         entry(1, 4, IBV_GID_TYPE_ROCE_V1, "::ffff:10.0.0.1"),
        entry(1, 5, IBV_GID_TYPE_ROCE_V2, "::ffff:10.0.0.1")};
    CHECK(choose_gid(table, 1, 4)->gid_index == 4);
    CHECK(choose_gid(table, 1, 9) == nullptr);
    for (const unsigned expected : {5, 3, 3, 1, 1, 0}) {
        CHECK(choose_gid(table, 1, -1)->gid_index == expected);
        table.pop_back();
    }
    CHECK(choose_gid(table, 1, -1) == nullptr);
}

TEST_CASE("openib: the nearer of equal ports is preferred, but not a much slower one", "[openib]") {
    const ibv_port_attr hdr{.active_width = 2, .active_speed = 64}, ethernet_25{.active_width = 1, .active_speed = 32};
    CHECK(preference(hdr, 0) == 200'000);
    CHECK(preference(ethernet_25, 0) == 25'000);
    for (int distance = 0; distance < 50; ++distance) CHECK(preference(hdr, distance) > preference(hdr, distance + 1));
    CHECK(preference(hdr, 50) > preference(ethernet_25, 0));
    CHECK(preference(ibv_port_attr{}, 1 << 30) < 2'000);
}

TEST_CASE("openib: a datagram is taken only whole, and with every field in range", "[openib]") {
    const Datagram good{.kind = Datagram::Kind::reply, .from = at(Network::roce_v2, "::1"), .terminal = {7, 8, 9}};
    unsigned char bytes[sizeof good + 1] = {};
    std::memcpy(bytes, &good, sizeof good);
    for (std::size_t length = 0; length <= sizeof bytes; ++length)
        CHECK(parse_datagram(bytes, length).has_value() == (length == sizeof good));

    std::mt19937 random(1);
    int refused = 0, out_of_range = 0;
    for (int trial = 0; trial < 5000; ++trial) {
        std::memcpy(bytes, &good, sizeof good);
        bytes[random() % sizeof good] = random();
        const std::optional<Datagram> taken = parse_datagram(bytes, sizeof good);
        refused += !taken;
        out_of_range += taken && (taken->kind > Datagram::Kind::close || taken->from.mtu > IBV_MTU_4096 ||
                                  taken->from.location.network > Network::roce_v2 || taken->terminal.queue_pair >> 24);
    }
    CHECK(refused > 0);
    CHECK(out_of_range == 0);
}

TEST_CASE("openib: the partition is the first, unless a full membership is to be had elsewhere", "[openib]") {
    const auto key = [](std::vector<std::uint16_t> table, std::uint16_t wanted = 0) {
        return choose_partition(table, wanted).value_or(Partition{0, 0}).key;
    };
    CHECK(key({0xffff, 0x8001}) == 0xffff);
    CHECK(key({0x7fff, 0x8000, 0x8005, 0x8002}) == 0x8002);
    CHECK(key({0x7fff, 0x0001}) == 0x7fff);
    CHECK(key({0xffff, 0x0005, 0x8005}, 5) == 0x8005);
    CHECK(key({0xffff, 0x0005}, 0x8005) == 0x0005);
    CHECK(key({0xffff}, 5) == 0);
    CHECK(key({0, 0x8000}) == 0);
    CHECK(partition_conflict(0x7fff, 0xffff).empty());
}

TEST_CASE("openib: credits never exceed the buffers, and all come back from idle peers", "[openib]") {
    constexpr std::uint32_t limit = 512, widest = 64;
    CreditPool pool(limit, widest);
    std::list<CreditWindow> windows;
    std::mt19937 random(1);
    std::uint32_t capacity = 0, widest_seen = 0;
    int overdrawn = 0;
    const auto answer_recall = [](CreditWindow& window) {
        window.rebalance();
        if (window.needs_recall()) window.take_back(window.granted() - window.size());
        window.rebalance();
    };
    for (int step = 0; step < 5000; ++step) {
        if (windows.size() < 80 && step % 40 == 0) {
            windows.emplace_back(pool);
            // Up to 42 peers there is room for a new one even before any recall is answered.
            if (windows.size() > 42) std::ranges::for_each(windows, answer_recall);
        }
        pool.set_capacity(capacity = std::max(capacity, pool.wanted_capacity()));
        CreditWindow& window = *std::next(windows.begin(), static_cast<long>(random() % windows.size()));
        if (random() % 4 == 0) {
            answer_recall(window);
        } else {
            window.take_back(window.granted());
            window.widen();
            window.top_up();
        }
        widest_seen = std::max(widest_seen, window.granted());
        std::uint32_t granted = 0;
        for (const CreditWindow& each : windows) granted += each.granted();
        overdrawn += granted > capacity;
    }
    CHECK(overdrawn == 0);
    CHECK(capacity <= limit);
    CHECK(widest_seen == widest);

    for (CreditWindow& window : windows) {
        window.narrow_if_idle();
        window.narrow_if_idle();
        answer_recall(window);
    }
    CHECK_FALSE(pool.has_loans());
    windows.clear();
    CHECK(pool.committed() == 0);
}

TEST_CASE("openib: lists of ports", "[openib]") {
    const PortList list("btl_openib_if_include", "mlx5_0, mlx5_1:2");
    CHECK(list.contains("mlx5_0", 1));
    CHECK(list.contains("mlx5_1", 2));
    CHECK_FALSE(list.contains("mlx5_1", 1));
    CHECK_FALSE(list.contains("mlx5_10", 2));
    for (const char* bad : {"mlx5_0:", ":1", "mlx5_0:0", "mlx5_0:1x", "mlx5_0:1:2", "mlx5_0:99999999999"})
        CHECK_THROWS_AS(PortList("btl_openib_if_include", bad), shunt::Error);
}
