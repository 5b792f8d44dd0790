// What a close costs other connections, and what cannot reach a new one. Three instances of the plugin run in this
// process, on strict_fabric.c, and each makes progress and sees time pass only when a test says so.
#include <csignal>
#include <deque>
#include <functional>
#include <numeric>

#include "framework/component/plugin.hpp"
#include "framework/parameter/parameter.hpp"
#include "mca/btl/btl.h"
#include "test/support/catch.hpp"

struct shunt_btl_lane {
    shunt_btl_endpoint* endpoint = nullptr;
    bool is_open = false;
    int completions = 0;
    std::string received, failure;
};

namespace shunt::test {
namespace {

using Lane = shunt_btl_lane;

const shunt_btl_component& load_plugin() {
    const char* prefix = std::getenv("SHUNT_BUILD");
    REQUIRE(prefix);
    const shunt_component& component = open_plugin(std::string(prefix) + "/stage/lib/shunt/mca_btl_ofi.so");
    for (std::size_t i = 0; i < component.parameter_count; ++i) declare_parameter(component.parameters[i]);
    declare_parameter({"btl", SHUNT_PARAMETER_TEXT, "", ""});
    override_parameter("btl_ofi_provider_include", "lenient");
    return reinterpret_cast<const shunt_btl_component&>(component);
}

struct Node : shunt_btl_host {
    Node() : shunt_btl_host{.size = sizeof(shunt_btl_host), .job_size = 3, .local_size = 3, .job = "closing"} {
        static const shunt_btl_component& component = load_plugin();
        parameter_number = [](const shunt_btl_host*, const char* name) { return shunt::parameter_number(name); };
        parameter_text = [](const shunt_btl_host*, const char* name) { return shunt::parameter_text(name).c_str(); };
        log = [](const shunt_btl_host*, int, const char*) {};
        distance = [](const shunt_btl_host*, const char*) { return 0; };
        accepted = [](const shunt_btl_host* self, shunt_btl_endpoint* endpoint) {
            return &static_cast<const Node*>(self)->lanes.emplace_back(Lane{endpoint, true});
        };
        connected = [](Lane* lane) { lane->is_open = true; };
        received = [](Lane* lane, const void* header, std::size_t length, const void*, std::size_t) {
            lane->received.append(static_cast<const char*>(header), length);
        };
        completed = [](Lane* lane, void*) { ++lane->completions; };
        failed = [](Lane* lane, shunt_btl_cause, const char* detail) { lane->failure = detail; };
        closed = [](Lane* lane) { lane->endpoint = nullptr; };
        shunt_btl_refusal refusal{};
        btl = component.open(this, &refusal);
        INFO(refusal.reason);
        REQUIRE(btl);
    }
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node() {
        for (const Lane& lane : lanes) {
            if (lane.endpoint) btl->close(lane.endpoint);
        }
        btl->destroy(btl);
    }

    shunt_btl_result send(const Lane& lane, char letter) const {
        return btl->send(lane.endpoint, &letter, 1, nullptr, 0, nullptr);
    }

    shunt_btl_result begin_close(Lane& lane) const {
        const shunt_btl_result result = btl->begin_close(lane.endpoint);
        if (result == SHUNT_BTL_DONE) lane.endpoint = nullptr;
        return result;
    }

    shunt_btl* btl = nullptr;
    mutable std::deque<Lane> lanes;
};

void run_until(std::initializer_list<Node*> nodes, const std::function<bool()>& is_done) {
    const Nanos deadline = monotonic_now() + 120 * second;
    while (!is_done()) {
        if (monotonic_now() > deadline) FAIL("the awaited event did not come");
        for (Node* node : nodes) node->btl->progress(node->btl);
    }
}

std::pair<Lane&, Lane&> connect(Node& from, Node& to) {
    char address[SHUNT_BTL_MAX_ADDRESS];
    const shunt_btl_peer peer{1, 1, address, to.btl->address(to.btl, 0, address)};
    Lane& ours = from.lanes.emplace_back();
    ours.endpoint = from.btl->connect(from.btl, 0, &peer, &ours);
    run_until({&from, &to}, [&] { return ours.is_open; });
    return {ours, to.lanes.back()};
}

struct Exposure {
    Exposure(Node& its_owner, Lane& lane) : owner(its_owner) {
        std::iota(data.begin(), data.end(), 0);
        REQUIRE(owner.btl->expose(lane.endpoint, data.data(), data.size(), &key, &handle) == SHUNT_BTL_DONE);
    }

    // The BTL declines a read that it could not start for some seconds, as on a stalled machine, and takes it later.
    void start_reading(Node& reader, const Lane& lane) {
        run_until({&owner, &reader}, [&] {
            return reader.btl->read(lane.endpoint, copy.data(), copy.size(), &key, 0, this) == SHUNT_BTL_PENDING;
        });
    }

    void read(Node& reader, const Lane& lane) {
        const int before = lane.completions;
        start_reading(reader, lane);
        run_until({&owner, &reader}, [&] { return lane.completions > before; });
        REQUIRE((copy == data));
    }

    Node& owner;
    std::vector<unsigned char> data = std::vector<unsigned char>(1 << 20), copy = data;
    shunt_btl_key key{};
    void* handle = nullptr;
};

TEST_CASE("opening the BTL leaves the program's signal handlers alone") {
    const auto handler = [](int) {};
    const auto earlier = std::signal(SIGINT, handler);
    const Node node;
    CHECK(std::signal(SIGINT, earlier) == +handler);
}

TEST_CASE("closing a connection") {
    Node a, b, c;
    auto [a_to_b, b_to_a] = connect(a, b);
    auto [a_to_c, c_to_a] = connect(a, c);
    Exposure for_b(a, a_to_b);

    SECTION("is done at once if it has lent no memory") {
        REQUIRE(a.send(a_to_c, 'x') == SHUNT_BTL_DONE);
        CHECK(a.begin_close(a_to_c) == SHUNT_BTL_DONE);
        for_b.read(b, b_to_a);
    }

    SECTION("waits for another peer's transfer, which does not suffer, and nor do its later ones") {
        Exposure for_c(c, c_to_a);
        for_c.start_reading(a, a_to_c); // c makes no more progress, as if its link were dead
        REQUIRE(a.begin_close(a_to_c) == SHUNT_BTL_PENDING);
        for_b.read(b, b_to_a);
        Exposure later(a, a_to_b);
        CHECK(a_to_c.endpoint);
        a.btl->withdraw(a_to_b.endpoint, for_b.handle);
        run_until({&a}, [&, &lane = a_to_c] { return !lane.endpoint; });

        for_c.copy.assign(for_c.copy.size(), 0);
        run_until({&c}, [&, &lane = c_to_a] { return !lane.failure.empty(); });
        later.read(b, b_to_a);
        CHECK(std::ranges::count(for_c.copy, 0) == std::ssize(for_c.copy));
        CHECK(a_to_b.failure.empty());
        CHECK(b_to_a.failure.empty());
        a.btl->withdraw(a_to_b.endpoint, later.handle);
    }

    SECTION("does not wait for ever for a peer that is stopped") {
        const Exposure for_c(a, a_to_c);
        REQUIRE(a.begin_close(a_to_c) == SHUNT_BTL_PENDING);
        a.btl->tick(a.btl, monotonic_now() + second);
        CHECK(!a_to_c.endpoint);
        CHECK(a_to_b.failure == "a remote read was cut off to close another lane");
        a.btl->withdraw(a_to_b.endpoint, for_b.handle);
    }
}

TEST_CASE("fragments for a closed connection do not reach the one that takes its place") {
    Node a, b;
    auto [old_a, old_b] = connect(a, b);
    REQUIRE(b.begin_close(old_b) == SHUNT_BTL_DONE);
    for (const char letter : {'o', 'l', 'd'}) REQUIRE(a.send(old_a, letter) == SHUNT_BTL_DONE);
    auto [new_b, new_a] = connect(b, a);
    REQUIRE(a.send(new_a, 'n') == SHUNT_BTL_DONE);
    run_until({&a, &b}, [&, &lane = new_b] { return !lane.received.empty(); });
    CHECK(new_b.received == "n");
    CHECK(old_a.failure == "closed by the peer");
}

TEST_CASE("a peer that reads nothing is sent only its window") {
    const ScopedParameter credits("btl_ofi_credits", "10");
    Node a, b;
    auto [a_to_b, b_to_a] = connect(a, b);
    std::size_t sent = 0;
    for (int round = 0; round < 1000; ++round) {
        sent += a.send(a_to_b, 'x') == SHUNT_BTL_DONE;
        a.btl->progress(a.btl);
    }
    CHECK(sent == 10);
    run_until({&a, &b}, [&, &lane = a_to_b] { return a.send(lane, 'x') == SHUNT_BTL_DONE; });
}

} // namespace
} // namespace shunt::test
