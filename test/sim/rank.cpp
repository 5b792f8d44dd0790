#include "test/sim/rank.hpp"

namespace shunt::sim {
namespace {

void tell_user(std::string_view line) {
    World& world = *World::current;
    if (line.starts_with("no lane")) ++world.tally.outages;
    if (world.talks) world.say(world.acting_rank, std::string(line));
}

} // namespace

Launch::Launch(Dice& dice, int ranks)
    : published(static_cast<std::size_t>(ranks)),
      bml{.keepalive_interval = dice.one_in(4) ? 0 : second,
          .max_holdoff = dice.one_in(2) ? 0 : 2 * second,
          .dead_peer_timeout = 3 * second,
          .verbosity = World::current->talks ? 1 : 0,
          .now = World::clock,
          .tell_user = tell_user,
          .tell_user_late = [](std::string_view line, Nanos) { tell_user(line); }},
      pml{.outage_timeout = 600 * second,
          .stall_timeout = 8 * millisecond,
          .retention_limit = 1024U << dice.below(5),
          .retention_budget = dice.one_in(4) ? 0U : 1U << 20,
          .unexpected_budget = dice.one_in(3) ? dice.below(3000) : 1U << 20,
          .batch_size = dice.below(3) * 1500,
          .exchange_limit = 1 << 20,
          .min_range = 256U << dice.below(3),
          .max_range = 4096,
          .now = World::clock} {
    for (int rank = 0; rank < ranks; ++rank) hosts.push_back(rank >= 2 && dice.one_in(2) ? hosts.back() : rank);
}

Rank::Rank(Network& network, Launch& launch, int rank)
    : Job({.job = "simulated",
           .rank = rank,
           .size = static_cast<int>(launch.hosts.size()),
           .oversubscribed = launch.oversubscribed}),
      network_(network),
      launch_(launch) {
    network.world.acting_rank = rank;
    bml_ = bml::r2::open(*this, network.components(), launch.bml);
    bml_->on_peer_death([this](int, const std::string& reason) { abort(1, reason); });
    pml_ = std::make_unique<pml::ob1::Ob1>(*this, *bml_, launch.pml);
}

Rank::~Rank() {
    bml_.reset();
}

bool Rank::is_runnable() const {
    const Nanos now = network_.world.now;
    return now >= stopped_until && (now >= wakes_at_ || network_.has_news_for(identity_.rank));
}

void Rank::run() {
    World& world = network_.world;
    world.acting_rank = identity_.rank;
    wakes_at_ = 0;
    if (std::exchange(is_asleep_, false)) {
        pml_->woke();
        return pml_->housekeeping(world.now);
    }
    if (pml_->progress() != 0) return;
    std::vector<pollfd> unused;
    const Nanos sleep = pml_->prepare_to_sleep(unused);
    wakes_at_ = sleep == never ? never : world.now + sleep;
    is_asleep_ = true;
}

} // namespace shunt::sim
