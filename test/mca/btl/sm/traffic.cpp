// Many instances of sm in one thread, so that the test chooses who runs when.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <random>

#include "framework/util/descriptor.hpp"
#include "framework/util/mapping.hpp"
#include "test/mca/btl/sm/node.hpp"
#include "test/support/catch.hpp"

namespace {

using namespace shunt;
using namespace shunt::test::sm;

constexpr std::size_t longest = 4096; // with the smallest ring

// qemu-user ignores the request, and reports success.
bool pages_can_be_given_back() {
    const auto page = static_cast<std::size_t>(getpagesize());
    const Mapping memory = Mapping::shared(create_shared_memory("probe", page), page);
    REQUIRE(memory);
    *memory.base() = std::byte{1};
    return madvise(memory.base(), page, MADV_REMOVE) == 0 && *memory.base() == std::byte{0};
}

void run_all(std::deque<Node>& nodes, int rounds, Nanos each = 0) {
    for (int round = 0; round < rounds; ++round) {
        for (Node& node : nodes) node.tick(each);
    }
}

// The dialler's end, and the other.
std::pair<Lane*, Lane*> connect(Node& from, Node& to, std::uint64_t name) {
    Lane& lane = from.dial(to.address(), name);
    from.tick(0);
    REQUIRE(lane.can_send);
    REQUIRE(lane.send(8, 0));
    to.tick(0);
    from.tick(0);
    REQUIRE(to.accepted(name));
    return {&lane, to.accepted(name)};
}

class RandomTraffic {
public:
    explicit RandomTraffic(unsigned seed) : random_(seed) {
        for (int i = 0; i < 5; ++i) nodes_.emplace_back(Node::Parameters{{"mpi_ft_enable", i % 2}}, i >= 3);
    }

    void step() {
        Node& node = nodes_[below(nodes_.size())];
        const std::size_t choice = below(100);
        Lane* lane = node.lanes.empty() ? nullptr : &*std::next(node.lanes.begin(), below(node.lanes.size()));
        if (choice < 3) {
            node.dial(nodes_[below(nodes_.size())].address(), ++names_);
        } else if (choice < 4 && lane) {
            lane->close();
        } else if (choice < 65 && lane && lane->can_send) {
            send_some(*lane);
        } else if (choice < 90) {
            node.poll();
        } else if (choice < 97) {
            node.tick(below(4) == 0 ? second : 5 * millisecond);
        } else {
            check_wake_up(node);
        }
    }

    void check_delivery() {
        run_all(nodes_, 40);
        std::uint64_t delivered = 0;
        for (Node& node : nodes_) {
            for (const Lane& lane : node.lanes) {
                CHECK(lane.damaged == 0);
                delivered += lane.received;
                const Lane* other = far_end(lane);
                if (!lane.endpoint || !other) continue;
                CHECK(lane.received == other->sent); // even if that end has been closed since
                CHECK(lane.failed == !other->endpoint);
            }
        }
        CHECK(delivered > 1000);
    }

    void close_all() {
        for (Node& node : nodes_) {
            for (Lane& lane : node.lanes) lane.close();
        }
        run_all(nodes_, 10);
    }

private:
    std::size_t below(std::size_t limit) { return random_() % limit; }

    Lane* far_end(const Lane& lane) {
        for (Node& node : nodes_) {
            for (Lane& other : node.lanes) {
                if (other.name == lane.name && other.we_dialled != lane.we_dialled) return &other;
            }
        }
        return nullptr;
    }

    void send_some(Lane& lane) {
        const std::size_t limit = below(2) == 0 ? 40 : longest + 1;
        for (std::size_t burst = below(12) == 0 ? below(300) : 1; burst != 0; --burst) {
            const std::size_t header_length = 1 + below(below(4) == 0 ? SHUNT_BTL_MAX_HEADER : 24);
            if (!lane.send(header_length, below(limit), below(4) == 0)) return;
        }
    }

    // Any fragment for a node that sleeps must wake it.
    void check_wake_up(Node& sleeper) {
        run_all(nodes_, 2);
        sleeper.prepare_to_sleep();
        for (const Lane& lane : sleeper.lanes) {
            Lane* other = lane.endpoint && below(2) == 0 ? far_end(lane) : nullptr;
            if (!other || !other->can_send || other->node == &sleeper || !other->send(8, 8)) continue;
            other->node->tick(0);
            CHECK(sleeper.is_woken());
            return;
        }
    }

    std::mt19937 random_;
    std::deque<Node> nodes_;
    std::uint64_t names_ = 0;
};

// Every node but the first is a peer of the first.
struct Star {
    std::deque<Node> nodes;
    std::vector<std::pair<Lane*, Lane*>> links;

    explicit Star(std::size_t peers, const Node::Parameters& hub = {}) {
        nodes.emplace_back(hub);
        while (links.size() < peers) links.push_back(connect(nodes[0], nodes.emplace_back(), links.size() + 1));
    }
};

} // namespace

TEST_CASE("a rank that sends a burst while nobody polls is still woken by the reply", "[sm]") {
    Star star(1);
    const auto [own, other] = star.links[0];
    run_all(star.nodes, 2);
    star.nodes[0].prepare_to_sleep();
    for (int fragment = 0; fragment < 40; ++fragment) REQUIRE(own->send(8, 8));
    REQUIRE(!star.nodes[0].is_woken());
    REQUIRE(other->send(8, 8));
    CHECK(star.nodes[0].is_woken());
}

TEST_CASE("sm delivers whole fragments in order, whoever runs, sleeps or closes when", "[sm]") {
    for (unsigned seed = 1; seed <= 6; ++seed) {
        CAPTURE(seed);
        RandomTraffic traffic(seed);
        const Resources at_start = count_resources();
        for (int step = 0; step < 3000; ++step) traffic.step();
        traffic.check_delivery();
        traffic.close_all();
        CHECK(count_resources() == at_start);
    }
}

TEST_CASE("sm's memory follows the peers that have unread data", "[sm]") {
    constexpr std::size_t peers = 70, ring_size = 128 << 10;
    const std::size_t page = static_cast<std::size_t>(getpagesize());
    Star star(peers, {{"btl_sm_ring_size", ring_size}});
    Node& hub = star.nodes[0];
    if (page != 4096 || segment_bytes() > peers * (256 << 10)) {
        WARN("skipped: shared memory has large pages");
        return;
    }

    const std::size_t at_start = segment_bytes();
    for (int round = 0; round < 40; ++round) {
        for (const auto& [ours, theirs] : star.links) {
            REQUIRE(ours->send(24, longest));
            theirs->node->poll();
        }
        hub.tick(10 * millisecond);
    }
    CHECK(segment_bytes() < at_start + 16 * page);

    // None reads, and yet each gets its whole ring.
    for (const auto& [ours, theirs] : star.links) {
        for (std::size_t i = 0; i < ring_size / longest; ++i) REQUIRE(ours->send(24, longest));
        CHECK_FALSE(ours->send(24, longest));
    }
    CHECK(segment_bytes() > peers * ring_size);
    run_all(star.nodes, 5, second);
    if (pages_can_be_given_back())
        CHECK(segment_bytes() < at_start + peers * ring_size / 2);
    else
        WARN("skipped in part: MADV_REMOVE does nothing here");
    for (const auto& [ours, theirs] : star.links) CHECK((theirs->received == ours->sent && theirs->damaged == 0));
}

TEST_CASE("one round of sm's progress finds a fragment from any of many quiet peers", "[sm]") {
    Star star(70);
    for (const auto& [ours, theirs] : star.links) {
        REQUIRE(theirs->send(8, 8));
        star.nodes[0].poll();
        CHECK(ours->received == 1);
    }
}

TEST_CASE("sm's peers come and go a thousand times, and leave nothing behind", "[sm]") {
    Node node({{"mpi_ft_enable", 1}});
    const Resources at_start = count_resources();
    for (std::uint64_t name = 1; name <= 1000; ++name) {
        {
            Node peer({{"mpi_ft_enable", 1}});
            const auto [dialler, acceptor] = name % 2 == 0 ? connect(node, peer, name) : connect(peer, node, name);
            REQUIRE(acceptor->send(8, 100));
            if (name % 3 == 0) node.lanes.back().close();
        }
        node.tick(0);
        REQUIRE((node.lanes.back().failed || name % 3 == 0));
        node.lanes.back().close();
        node.lanes.clear();
    }
    CHECK(count_resources() == at_start);
}

TEST_CASE("sm completes a connection though the dialler may open no more files", "[sm]") {
    Node dialler, acceptor;
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    // The sanitizers need descriptors to check a type for the first time.
    connect(dialler, acceptor, 1);
    Lane& lane = dialler.dial(acceptor.address(), 2);
    dialler.tick(0);
    REQUIRE(lane.send(8, 0));
    acceptor.tick(0);
    REQUIRE(acceptor.accepted(2)->send(8, 8));

    const rlimit low{static_cast<rlim_t>(count_resources().descriptors) + 16, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_NOFILE, &low) == 0);
    std::vector<Descriptor> all;
    while (all.emplace_back(open("/dev/null", O_RDONLY | O_CLOEXEC))) continue;
    dialler.tick(0);
    all.clear();
    setrlimit(RLIMIT_NOFILE, &usual);
    CHECK(lane.received == 1);
}

TEST_CASE("a read by a rank that has data on offer ends whether or not the owner helps", "[sm]") {
    constexpr std::size_t length = 300001;
    enum class Owner { streams, is_away, leaves, withdraws };
    const Owner owner = GENERATE(Owner::streams, Owner::is_away, Owner::leaves, Owner::withdraws);
    Node first, second;
    const auto [reader, holder] = connect(first, second, 1);
    shunt_btl_key own_key{}, key{}, other_key{};
    void *own = nullptr, *exposure = nullptr, *other = nullptr;
    REQUIRE(first.btl().expose(reader->endpoint, noise().data(), 1, &own_key, &own) == SHUNT_BTL_DONE);
    REQUIRE(second.btl().expose(holder->endpoint, noise().data(), 1, &other_key, &other) == SHUNT_BTL_DONE);
    std::vector<std::byte> source(noise().begin(), noise().begin() + length + 3), destination(length);
    REQUIRE(second.btl().expose(holder->endpoint, source.data(), source.size(), &key, &exposure) == SHUNT_BTL_DONE);
    const shunt_btl_result started = first.btl().read(reader->endpoint, destination.data(), length, &key, 3, &key);
    if (started == SHUNT_BTL_DECLINED) {
        WARN("skipped: cross-memory attach is forbidden here");
        return;
    }
    REQUIRE(started == SHUNT_BTL_PENDING);

    if (owner == Owner::withdraws) second.btl().withdraw(holder->endpoint, exposure);
    if (owner != Owner::is_away) {
        CHECK(second.poll() != 0);
        // The chunk lies in the ring, and has not been written in place.
        CHECK(std::ranges::count(destination, std::byte{0}) == length);
    }
    while (reader->reads_done == 0 && !reader->failed) {
        first.poll();
        if (owner == Owner::streams || owner == Owner::withdraws) second.poll();
    }
    CHECK_FALSE(reader->failed);
    CHECK(std::memcmp(destination.data(), noise().data() + 3, length) == 0);
}
