// simulate COUNT [FIRST]: runs that many seeds. simulate --seed N: replays one, and tells its story.
//
// Each seed draws a job of two to eight ranks, its rails, limits and messages, and a spell of faults. After the spell
// at least one rail heals, and the job must finish. In a few seeds everything then breaks for longer than the outage
// timeout, or for good, and every operation must still end, if only in error.
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "test/sim/workload.hpp"

namespace shunt::sim {
namespace {

constexpr Nanos time_to_finish = 60 * second;
constexpr int most_steps = 500000;

int draw_rank_count(Dice& dice) {
    return dice.one_in(2) ? 2 : dice.one_in(3) ? 4 + static_cast<int>(dice.below(5)) : 3;
}

class Simulation {
public:
    Simulation(std::uint64_t seed, Tally& tally, bool talks)
        : world_(seed, tally, talks),
          dice_(world_.dice),
          rank_count_(draw_rank_count(dice_)),
          loses_peers_(dice_.one_in(12)),
          only_stops_(!loses_peers_ && dice_.one_in(10)),
          network_(world_, rank_count_),
          launch_(dice_, rank_count_),
          workload_(world_, rank_count_, loses_peers_),
          steps_between_faults_(4U << dice_.below(6)),
          faults_left_(dice_.below(12)) {
        if (loses_peers_) {
            launch_.bml.keepalive_interval = second;
            launch_.pml.outage_timeout = 2 * second;
        }
        launch_.oversubscribed = dice_.one_in(8);
        if (dice_.one_in(3)) { // so soon that lanes are closed under the workload's feet
            launch_.bml.idle_timeout = 10 * millisecond << dice_.below(7);
            launch_.bml.peers_kept_open = dice_.below(2);
        }
        if (!only_stops_) {
            network_.aims_faults = dice_.one_in(2);
            if (dice_.one_in(8)) network_.unplug_rdma_at(1);
            while (dice_.one_in(3)) network_.break_something();
            while (dice_.one_in(4)) network_.sicken_a_rail();
        }
        for (int rank = 0; rank < rank_count_; ++rank)
            ranks_.push_back(std::make_unique<Rank>(network_, launch_, rank));
        tally.large_jobs += rank_count_ == 8;
        stages_.resize(ranks_.size(), Stage::working);
    }

    void run() {
        for (int steps = 0; !is_over(); ++steps) {
            require(steps < most_steps, "the job spins without finishing");
            require(!spell_is_over_ || world_.now < spell_ends_at_ + time_to_finish, "the job hangs");
            inflict();
            step();
        }
        workload_.verify();
        for (const auto& rank : ranks_) {
            for (const bml::DeviceCounters& device : rank->bml().counters()) {
                require(!only_stops_ || device.failovers == 0, "a lane was declared lost though nothing had broken");
            }
        }
        for (const auto& rank : ranks_)
            world_.tally.peers_given_up += rank->pml().describe_loss(0).starts_with("no lane");
        ranks_.clear();
        require(network_.leaked_ends == 0, "an endpoint was never closed");
    }

private:
    enum class Stage { working, draining, fencing };

    bool is_over() {
        for (int rank = 0; rank < rank_count_; ++rank) {
            if (!workload_.is_done(rank)) return false;
            if (!loses_peers_ && (stages_[rank] != Stage::fencing || !ranks_[rank]->pml().holds_nothing()))
                return false;
        }
        return true;
    }

    void inflict() {
        if (world_.now >= heals_at_) {
            heals_at_ = never;
            world_.say(-1, "healing");
            network_.heal();
        }
        if (spell_is_over_) return;
        if (world_.now >= spell_ends_at_) return end_spell();
        if (spell_ends_at_ != never || !dice_.one_in(steps_between_faults_)) return;
        if (faults_left_-- == 0)
            spell_ends_at_ = world_.now + dice_.milliseconds_below(dice_.one_in(4) ? 3000 : 100);
        else if (!only_stops_ && dice_.one_in(12))
            network_.break_everything();
        else if (only_stops_ || dice_.one_in(8))
            ranks_[dice_.below(ranks_.size())]->stopped_until = world_.now + dice_.milliseconds_below(1500);
        else if (dice_.one_in(3))
            network_.sicken_a_rail();
        else
            network_.break_something();
    }

    // If rails heal about when the outage times out, one side may have given up and the other not.
    void end_spell() {
        spell_is_over_ = true;
        network_.aims_faults = false;
        heals_at_ = world_.now;
        if (!loses_peers_) return;
        world_.say(-1, "everything breaks");
        network_.break_everything();
        heals_at_ = dice_.one_in(2) ? never : world_.now + 2 * second + dice_.milliseconds_below(3000);
    }

    void step() {
        bool is_still = !network_.transmit();
        for (int number = 0; number < rank_count_; ++number) {
            Rank& rank = *ranks_[number];
            if (world_.now < rank.stopped_until) continue;
            is_still = is_still && !workload_.has_more_to_start(number) && !rank.is_runnable();
            while (workload_.has_more_to_start(number) && dice_.one_in(3)) workload_.start_next(rank);
            if (workload_.act_when_due(rank)) is_still = false;
            if (rank.is_runnable() && !dice_.one_in(4)) rank.run();
            if (workload_.collect(number)) {
                network_.check_buffers_of(number);
                is_still = false;
            }
            if (!loses_peers_ && advance_stage(number)) is_still = false;
        }
        world_.now += static_cast<Nanos>(dice_.below(dice_.one_in(64) ? 20 * millisecond : 30 * microsecond));
        if (is_still) skip_ahead();
    }

    // As in MPI_Finalize.
    bool advance_stage(int number) {
        Rank& rank = *ranks_[number];
        if (stages_[number] == Stage::working && workload_.is_done(number)) {
            rank.pml().begin_finishing();
            rank.rouse();
            stages_[number] = Stage::draining;
        } else if (stages_[number] == Stage::draining && rank.pml().is_drained()) {
            rank.bml().expect_departures();
            stages_[number] = Stage::fencing;
        } else {
            return false;
        }
        return true;
    }

    void skip_ahead() {
        Nanos next =
            spell_is_over_ ? spell_ends_at_ + time_to_finish : std::min(spell_ends_at_, world_.now + 20 * millisecond);
        next = std::min({next, heals_at_, network_.next_release()});
        for (const auto& rank : ranks_) {
            const Nanos wanted = std::min(rank->next_run(), workload_.next_due(rank->identity().rank));
            next = std::min(next, rank->stopped_until > world_.now ? rank->stopped_until : wanted);
        }
        world_.now = std::max(world_.now, next);
    }

    World world_;
    Dice& dice_;
    int rank_count_;
    bool loses_peers_;
    bool only_stops_; // ranks are stopped as by a debugger, and nothing breaks
    Network network_;
    Launch launch_;
    Workload workload_;
    std::vector<std::unique_ptr<Rank>> ranks_;
    std::vector<Stage> stages_;
    std::uint64_t steps_between_faults_;
    std::uint64_t faults_left_;
    Nanos spell_ends_at_ = never;
    Nanos heals_at_ = never;
    bool spell_is_over_ = false;
};

// False if the seeds, though many, never met one of the hard cases: they would then prove nothing about it.
bool report(const Tally& tally, std::uint64_t seeds) {
    const std::pair<const char*, std::uint64_t> counts[] = {
        {"messages checked", tally.messages},
        {"connections failed", tally.lanes_failed},
        {"fragments lost", tally.fragments_lost},
        {"fragments delivered after a close", tally.fragments_after_close},
        {"payloads left half placed", tally.half_placed},
        {"buffers written while their lane was closing", tally.late_writes},
        {"slow closes that the host cut short", tally.closes_forced},
        {"reads cut short", tally.reads_cut_short},
        {"late completions", tally.late_completions},
        {"one-time endpoints", tally.one_time_endpoints},
        {"connections from one rail to another", tally.crossings},
        {"requests to close idle lanes", tally.idle_requests},
        {"outages", tally.outages},
        {"peers given up", tally.peers_given_up},
        {"wildcard receives failed", tally.wildcards_failed},
        {"transfers held up by a sick rail", tally.held_up},
        {"transfers corrupted", tally.corrupted},
        {"sends cancelled", tally.sends_cancelled},
        {"uses of a copy made for a cancelled send", tally.uses_of_copies},
        {"jobs of eight ranks", tally.large_jobs},
    };
    for (const auto& [what, count] : counts) std::printf("%12" PRIu64 " %s\n", count, what);
    return seeds < 1000 ||
           std::all_of(std::begin(counts), std::end(counts), [](const auto& one) { return one.second != 0; });
}

// A broken promise and a failed assertion both end in abort(), and this then says which seed it was.
char last_words[256];

void say_last_words(int) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, last_words, std::strlen(last_words));
}

} // namespace
} // namespace shunt::sim

int main(int argc, char** argv) {
    using namespace shunt::sim;
    const bool replays = argc == 3 && std::string_view(argv[1]) == "--seed";
    const std::uint64_t count = replays ? 1 : argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 4000;
    const std::uint64_t first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 1;
    if (count == 0 || argc > 3) return std::fputs("usage: simulate [COUNT [FIRST]], or simulate --seed N\n", stderr), 2;

    Tally tally;
    std::signal(SIGABRT, say_last_words);
    for (std::uint64_t seed = first; seed < first + count; ++seed) {
        std::snprintf(last_words, sizeof last_words, "Replay it with: %s --seed %" PRIu64 "\n", argv[0], seed);
        try {
            Simulation(seed, tally, replays).run();
        } catch (const Aborted& aborted) {
            require(false, aborted.reason.c_str());
        }
    }
    if (!report(tally, count)) return std::puts("FAIL: the seeds miss a hard case"), 1;
    std::printf("simulate: OK: %" PRIu64 " seeds\n", count);
}
