#include "test/sim/network.hpp"

#include <algorithm>
#include <cstdio>
#include <iterator>

namespace shunt::sim {
namespace {

constexpr const char* sort_names[sort_count] = {"local", "rdma", "socket"};
constexpr const char* rail_names[] = {"0", "1", "2"};

template <Sort sort>
const shunt_btl_component component{{SHUNT_BTL_VERSION, sizeof(shunt_btl_component), "btl", sort_names[sort]},
                                    [](const shunt_btl_host* host, shunt_btl_refusal* refusal) {
                                        Network::current->opening = sort;
                                        return Btl::open(host, refusal);
                                    }};

std::uint32_t module_at(const shunt_btl_peer& peer) {
    return *static_cast<const std::uint8_t*>(peer.address);
}

} // namespace

void World::say(int rank, const std::string& text) const {
    if (talks) std::printf("%9.4f rank %d: %s\n", to_seconds(now), rank, text.c_str());
}

Btl::Btl(const shunt_btl_host& owner)
    : host(owner), network(*Network::current), world(network.world), sort(network.opening) {
    for (std::uint32_t i = 0; i < network.rails[sort].size(); ++i) {
        traits_.push_back({rail_names[i], 100U - sort, 10 - i, network.max_payload[sort], network.eager_limit[sort]});
    }
    for (const shunt_btl_module& traits : traits_) trait_pointers_.push_back(&traits);
    modules = trait_pointers_.data();
    module_count = static_cast<std::uint32_t>(traits_.size());
    flags = sort == local ? SHUNT_BTL_CANNOT_FAIL : 0;
    if (network.checks_data[sort] || network.expects_junk) flags |= SHUNT_BTL_CHECKS_DATA;
    if (sort != socket) health = nullptr;
    if (sort == socket) read = nullptr;
    network.btls.push_back(this);
}

Btl::~Btl() {
    network.leaked_ends +=
        ends.size() - std::count_if(ends.begin(), ends.end(), [](const End& end) { return !end.lane; });
    for (End& end : ends) end.sever();
    std::erase(network.btls, this);
}

std::size_t Btl::write_address(std::uint32_t module, void* out) const {
    const Rail& rail = network.rails[sort][module];
    if (sort == rdma && rail.fault == Rail::Fault::link_down && rail.afflicted == host.rank) {
        if (!network.has_started) network.rdma_addresses_published = false;
        return 0;
    }
    *static_cast<std::uint8_t*>(out) = static_cast<std::uint8_t>(module);
    return 1;
}

std::uint32_t Btl::rate_reach(std::uint32_t module, const shunt_btl_peer& peer) const {
    require(!in_upcall, "the host called a transport from inside an upcall");
    if (peer.address_length != 1 || module_at(peer) >= module_count || (sort == local && peer.same_host == 0)) return 0;
    if (module_at(peer) == module) return 2;
    return network.rails_cross ? 1 : 0;
}

End* Btl::dial(std::uint32_t module, const shunt_btl_peer& peer, shunt_btl_lane* lane) {
    require(!in_upcall, "the host called a transport from inside an upcall");
    End& end = ends.emplace_back(*this, module, peer.rank, module_at(peer));
    end.lane = lane;
    end.is_dialling = true;
    return &end;
}

int Btl::poll() {
    in_upcall = true;
    int events = 0;
    for (auto next = ends.begin(); next != ends.end();) {
        End& end = *next++;
        events += end.has_stopped() ? (end.tell_closed(), 1) : end.deliver();
    }
    in_upcall = false;
    return events;
}

bool Btl::run_timers(Nanos now) {
    if (network.ticks_deliver) poll();
    bool is_timing = false;
    for (End& end : ends) is_timing |= end.check(now);
    return is_timing;
}

bool Btl::has_news() const {
    return std::any_of(ends.begin(), ends.end(), [](const End& end) { return end.has_news(); });
}

Network::Network(World& owner, int ranks) : world(owner), ranks_(ranks) {
    current = this;
    Dice& dice = world.dice;
    rails[local].resize(1);
    rails[rdma].resize(dice.below(3));
    rails[socket].resize(1 + dice.below(2));
    local_refuses_upwards = dice.one_in(4);
    rails_cross = dice.one_in(2);
    ticks_deliver = dice.one_in(2);
    closes_slowly = dice.one_in(3);
    for (const Sort sort : {local, rdma, socket}) {
        checks_data[sort] = sort == local || dice.one_in(2);
        eager_limit[sort] = static_cast<std::uint32_t>(dice.one_in(4) ? 5000 : dice.below(600));
        max_payload[sort] = SHUNT_BTL_MIN_PAYLOAD + static_cast<std::uint32_t>(dice.below(2) * 777);
    }
}

std::vector<Framework::Selected> Network::components() const {
    std::vector<Framework::Selected> selected{{&component<local>.base, false}, {&component<socket>.base, false}};
    if (!rails[rdma].empty()) selected.push_back({&component<rdma>.base, false});
    return selected;
}

// Each connection goes at its own erratic pace. The second pass only makes sure that stillness is real.
bool Network::transmit() {
    has_started = true;
    bool moved = false;
    for (const bool all : {false, true}) {
        for (Btl* btl : btls) {
            for (End& end : btl->ends) {
                while ((all && !moved) || !world.dice.one_in(3)) {
                    if (!end.transmit()) break;
                    moved = true;
                }
            }
        }
        if (moved) break;
    }
    return moved;
}

Nanos Network::next_release() const {
    Nanos next = never;
    for (const Btl* btl : btls) {
        for (const End& end : btl->ends) {
            if (end.held_until() > world.now) next = std::min(next, end.held_until());
        }
    }
    return next;
}

bool Network::has_news_for(int rank) const {
    return std::any_of(btls.begin(), btls.end(),
                       [=](const Btl* btl) { return btl->host.rank == rank && btl->has_news(); });
}

void Network::check_buffers_of(int rank) const {
    for (const Btl* btl : btls) {
        if (btl->host.rank != rank) continue;
        for (const End& end : btl->ends) end.check_buffers();
    }
}

void Network::set_fault(Rail& rail, Rail::Fault fault) {
    rail = {fault, static_cast<int>(world.dice.below(static_cast<std::uint64_t>(ranks_)))};
}

void Network::break_something() {
    Dice& dice = world.dice;
    const Sort sort = !rails[rdma].empty() && dice.one_in(2) ? rdma : socket;
    if (dice.one_in(2)) {
        const std::size_t rail = dice.below(rails[sort].size());
        const auto fault = static_cast<Rail::Fault>(dice.one_in(3) ? 0 : 1 + dice.below(4));
        world.say(-1, std::string(sort_names[sort]) + ":" + rail_names[rail] + " gets fault " +
                          std::to_string(static_cast<int>(fault)));
        return set_fault(rails[sort][rail], fault);
    }
    for (Btl* btl : btls) {
        for (End& end : btl->ends) {
            if (btl->sort != sort || !dice.one_in(3)) continue;
            world.say(btl->host.rank, std::string("a connection of ") + sort_names[sort] + " breaks");
            if (dice.one_in(2))
                end.break_at_once("false alarm");
            else
                end.sever();
        }
    }
}

void Network::sicken_a_rail() {
    constexpr const char* names[] = {"well", "slow", "lossy", "narrow", "corrupting"};
    Dice& dice = world.dice;
    const Sort sort = !rails[rdma].empty() && dice.one_in(2) ? rdma : socket;
    const std::size_t rail = dice.below(rails[sort].size());
    const std::size_t sickness = 1 + dice.below(checks_data[sort] ? 3 : 4);
    world.say(-1, std::string(sort_names[sort]) + ":" + rail_names[rail] + " is now " + names[sickness]);
    rails[sort][rail].sickness = static_cast<Rail::Sickness>(sickness);
}

void Network::break_everything() {
    for (const Sort sort : {rdma, socket}) {
        for (Rail& rail : rails[sort])
            set_fault(rail, world.dice.one_in(2) ? Rail::Fault::silent : Rail::Fault::link_down);
    }
}

void Network::unplug_rdma_at(int rank) {
    for (Rail& rail : rails[rdma]) rail = {Rail::Fault::link_down, rank};
}

void Network::end_process(int rank) {
    ended_ranks.insert(rank);
    for (Btl* btl : btls) {
        if (btl->host.rank != rank) continue;
        for (End& end : btl->ends) end.reset();
    }
}

// One path is all that the promise asks for, even one from rank 0's second rail to rank 1's first.
void Network::heal() {
    const auto is_broken = [](const Rail& rail) { return rail.fault != Rail::Fault::none; };
    if (rails_cross && ranks_ == 2 && std::ranges::count_if(rails[socket], is_broken) == 2 && world.dice.one_in(2)) {
        rails[socket] = {{Rail::Fault::link_down, 0}, {Rail::Fault::link_down, 1}};
        return;
    }
    const Sort sort = !rails[rdma].empty() && rdma_addresses_published && world.dice.one_in(2) ? rdma : socket;
    rails[sort][world.dice.below(rails[sort].size())] = {};
    for (const Sort other : {rdma, socket}) {
        for (Rail& rail : rails[other]) {
            if (world.dice.one_in(2)) rail = {};
        }
    }
}

} // namespace shunt::sim
