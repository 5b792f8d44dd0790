#include "test/mca/btl/openib/node.hpp"

#include <poll.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "framework/util/clock.hpp"

namespace shunt::test {
namespace {

const shunt_btl_component& component() {
    return *reinterpret_cast<const shunt_btl_component*>(shunt_component_v1());
}

const shunt_parameter& declared(const std::string& name) {
    const shunt_component& base = component().base;
    for (std::size_t i = 0; i < base.parameter_count; ++i)
        if (name == base.parameters[i].name) return base.parameters[i];
    throw std::logic_error(name + " is not declared");
}

void check_fragment(Lane* lane, const void* header, std::size_t header_length, const void* payload,
                    std::size_t length) {
    const std::uint32_t number = lane->received++;
    const auto* bytes = static_cast<const std::uint8_t*>(payload);
    lane->wrong += header_length != sizeof number || std::memcmp(header, &number, sizeof number) != 0 ||
                   std::count(bytes, bytes + length, static_cast<std::uint8_t>(number)) != std::ptrdiff_t(length);
}

} // namespace

Node::Node(Parameters parameters) : shunt_btl_host{}, parameters_(std::move(parameters)) {
    fill_in_host();
    btl = component().open(this, &refusal);
}

Node::~Node() {
    for (Lane& lane : outgoing) close(lane);
    for (Lane& lane : incoming) close(lane);
    if (btl) btl->destroy(btl);
}

void Node::fill_in_host() {
    size = sizeof(shunt_btl_host);
    job = "test";
    parameter_text = [](const shunt_btl_host* host, const char* name) {
        const auto found = of(host).parameters_.find(name + std::strlen("btl_openib_"));
        return found == of(host).parameters_.end() ? declared(name).default_value : found->second.c_str();
    };
    parameter_number = [](const shunt_btl_host* host, const char* name) {
        char* suffix = nullptr;
        const char* text = host->parameter_text(host, name);
        const double number = std::strtod(std::strcmp(text, "true") == 0 ? "1" : text, &suffix);
        const bool in_seconds = declared(name).type == SHUNT_PARAMETER_SECONDS;
        return static_cast<std::int64_t>(number * (in_seconds ? second : *suffix == 'k' ? 1024 : 1));
    };
    log = [](const shunt_btl_host* host, int level, const char* text) {
        if (level == 0) of(host).warnings += std::string(text) + "\n";
    };
    distance = [](const shunt_btl_host* host, const char* device) {
        return std::atoi(of(host).parameters_[std::string("distance ") + device].c_str());
    };
    accepted = [](const shunt_btl_host* host, shunt_btl_endpoint* endpoint) {
        return &of(host).incoming.emplace_back(Lane{endpoint, true});
    };
    connected = [](Lane* lane) { lane->connected = true; };
    received = check_fragment;
    completed = [](Lane* lane, void*) { ++lane->completed; };
    closed = [](Lane* lane) {
        lane->closed = true;
        lane->endpoint = nullptr;
    };
    if (parameters_.contains("describe")) {
        describe = [](const shunt_btl_host* host, const char* device, const char* name, const char* value) {
            of(host).facts[std::string(device) + " " + name] = value;
        };
    }
    failed = [](Lane* lane, shunt_btl_cause, const char* detail) { lane->failure += detail; };
}

std::string Node::address(std::uint32_t module) const {
    char bytes[SHUNT_BTL_MAX_ADDRESS];
    return {bytes, btl->address(btl, module, bytes)};
}

Lane& Node::connect(const std::string& address, std::uint32_t module) {
    const shunt_btl_peer peer{.address = address.data(), .address_length = address.size()};
    Lane& lane = outgoing.emplace_back();
    lane.endpoint = btl->connect(btl, module, &peer, &lane);
    return lane;
}

void Node::close(Lane& lane) const {
    if (lane.endpoint) btl->close(lane.endpoint);
    lane.endpoint = nullptr;
}

bool Node::begin_close(Lane& lane) const {
    if (btl->begin_close(lane.endpoint) == SHUNT_BTL_DONE) closed(&lane);
    return lane.closed;
}

bool Node::send(Lane& lane, std::uint32_t total, std::size_t length) const {
    for (; lane.sent < total; ++lane.sent) {
        const std::vector<std::uint8_t> payload(length, lane.sent);
        if (btl->send(lane.endpoint, &lane.sent, sizeof lane.sent, payload.data(), length, nullptr) != SHUNT_BTL_DONE)
            return false;
    }
    return true;
}

void run(std::initializer_list<Node*> nodes, const std::function<bool()>& done) {
    constexpr int longest_sleep = 250; // the spy's faults wake nobody
    for (const Nanos deadline = monotonic_now() + 60 * second; !done();) {
        if (monotonic_now() > deadline) throw std::runtime_error("what the test waited for never happened");
        int sleep = longest_sleep;
        std::vector<pollfd> descriptors;
        for (const Node* node : nodes) {
            shunt_btl* btl = node->btl;
            if (btl->progress(btl) != 0) sleep = 0;
            if (btl->tick(btl, monotonic_now()) != 0) sleep = std::min(sleep, 10);
            if (const int limit = btl->prepare_to_sleep(btl); limit >= 0) sleep = std::min(sleep, limit);
            descriptors.push_back({btl->wait_fd, POLLIN, 0});
        }
        if (done()) return;
        poll(descriptors.data(), descriptors.size(), sleep);
    }
}

Connection connect(Node& near, Node& far, std::uint32_t module) {
    const std::size_t before = far.incoming.size();
    Lane& lane = near.connect(far.address(module), module);
    run({&near, &far}, [&] { return far.incoming.size() > before || !lane.failure.empty(); });
    if (!lane.failure.empty()) throw std::runtime_error("could not connect: " + lane.failure);
    return {lane, far.incoming.back()};
}

} // namespace shunt::test
