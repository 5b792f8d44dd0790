// A small host for the openib BTL. A test opens several in one process, and decides which of them run.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>

#include "mca/btl/btl.h"

struct shunt_btl_lane {
    shunt_btl_endpoint* endpoint = nullptr;
    bool connected = false, closed = false;
    std::string failure;
    std::uint32_t sent = 0, received = 0, wrong = 0, completed = 0;
};

namespace shunt::test {

using Lane = shunt_btl_lane;

class Node : shunt_btl_host {
public:
    // By name, without "btl_openib_". "distance DEVICE" sets what the host says of that device. With "describe",
    // the host asks for facts.
    using Parameters = std::map<std::string, std::string>;

    explicit Node(Parameters parameters = {});
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node();

    const shunt_btl_host& host() const { return *this; }
    std::string address(std::uint32_t module = 0) const;
    Lane& connect(const std::string& address, std::uint32_t module = 0);
    void close(Lane& lane) const;
    // False if `closed` is still to come.
    bool begin_close(Lane& lane) const;
    // Sends numbered fragments, which the receiving Node checks, until `total` have gone. False if refused first.
    bool send(Lane& lane, std::uint32_t total, std::size_t length = 8) const;

    shunt_btl* btl = nullptr;
    shunt_btl_refusal refusal{};
    std::deque<Lane> outgoing, incoming;
    std::string warnings;
    std::map<std::string, std::string> facts; // by device and name, with a space between them

private:
    static Node& of(const shunt_btl_host* host) { return *static_cast<Node*>(const_cast<shunt_btl_host*>(host)); }
    void fill_in_host();

    Parameters parameters_;
};

// Drives the nodes as a host does, sleeping on their descriptors, until `done`. Throws if that takes a minute.
void run(std::initializer_list<Node*> nodes, const std::function<bool()>& done);

struct Connection {
    Lane& near;
    Lane& far;
};
Connection connect(Node& near, Node& far, std::uint32_t module = 0);

} // namespace shunt::test
