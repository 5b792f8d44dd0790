// Ranks in a ring, two on each host, agree on who speaks of a fault and whom to blame.
#include "mca/bml/r2/report/incidents.hpp"

#include <deque>

#include "test/support/catch.hpp"

namespace shunt::bml::r2 {
namespace {

using Lines = std::vector<std::string>;
using Knowledge = Claim::Knowledge;

Nanos simulated_time;
Lines printed;
Nanos time_of_last_event;

class Ring {
public:
    static constexpr int size = 16;

    Ring() {
        simulated_time = second;
        printed.clear();
        for (int rank = 0; rank < size; ++rank) ranks.emplace_back(settings, ProcessName{1, rank}, true);
    }

    void raise(Subject subject, int rank, int peer, Knowledge knowledge = Knowledge::saw_it,
               const char* device = "tcp:0") {
        const auto host = [](int of) { return std::string(1, static_cast<char>('a' + of / 2)); };
        ranks[rank].raise({subject, knowledge, {1, rank}, device, {host(rank), host(peer)}}, peer,
                          std::to_string(rank) + " of " + std::to_string(peer));
    }

    // Returns what was printed meanwhile. News takes 10 ms at most to reach a neighbour.
    Lines pass(Nanos time) {
        for (const Nanos end = simulated_time + time; simulated_time < end; simulated_time += 10 * millisecond) {
            for (int rank = 0; rank < size; ++rank) {
                if (rank == stopped) continue;
                for (const std::string& bytes : std::exchange(unread[rank], {}))
                    ranks[rank].heard(Claim::decode(bytes).value_or(Claim{}));
                for (const std::string& bytes : ranks[rank].take_news()) {
                    for (const int step : {1, size - 1}) unread[(rank + step) % size].push_back(bytes);
                }
                ranks[rank].print_due(simulated_time);
            }
        }
        return std::exchange(printed, {});
    }

    Settings settings{.now = [] { return simulated_time; },
                      .tell_user_late =
                          [](std::string_view line, Nanos ago) {
                              printed.emplace_back(line);
                              time_of_last_event = simulated_time - ago;
                          }};
    std::deque<Incidents> ranks;
    Lines unread[size];
    int stopped = -1;
};

} // namespace

TEST_CASE_METHOD(Ring, "One host's fault is told once, by the best knowledge, and blames that host") {
    for (int rank = 0; rank < size; ++rank) {
        if (rank / 2 != 2) raise(Subject::lost, rank, 5, Knowledge::heard_of_it);
    }
    raise(Subject::lost, 5, 0);
    raise(Subject::lost, 5, 1);
    CHECK(pass(3 * second) == Lines{"5 of 0 [and 1 more like it]. Host c is common to all the lanes affected"});

    SECTION("an idle lane that finds it later adds nothing") {
        raise(Subject::lost, 9, 4);
        raise(Subject::unavailable, 11, 4);
        CHECK(pass(3 * second).empty());
    }
    SECTION("a fault of other hosts, or of another rail, is news") {
        raise(Subject::lost, 8, 10);
        raise(Subject::lost, 4, 0, Knowledge::saw_it, "tcp:1");
        CHECK(pass(3 * second).size() == 2);
    }
    SECTION("its return is told once, and then a second loss is news") {
        raise(Subject::restored, 5, 0);
        CHECK(pass(3 * second) == Lines{"5 of 0"});
        raise(Subject::restored, 9, 4);
        CHECK(pass(second).empty());
        raise(Subject::lost, 9, 4);
        CHECK(pass(3 * second) == Lines{"9 of 4"});
    }
}

TEST_CASE_METHOD(Ring, "A line that is held back carries the time of its event") {
    raise(Subject::lost, 5, 0, Knowledge::heard_of_it);
    CHECK(pass(second).empty());
    const Nanos seen_at = simulated_time;
    raise(Subject::lost, 5, 1);
    CHECK(pass(3 * second) == Lines{"5 of 1 [and 1 more like it]"});
    CHECK(time_of_last_event == seen_at);
}

TEST_CASE_METHOD(Ring, "A rank that was stopped while the others chose speaks only if it was chosen") {
    SECTION("it had yet to claim") {
        stopped = 0;
        raise(Subject::lost, 4, 0);
        CHECK(pass(3 * second) == Lines{"4 of 0"});
        stopped = -1;
        raise(Subject::lost, 0, 4);
        CHECK(pass(3 * second).empty());
    }
    SECTION("its claim had gone out") {
        raise(Subject::lost, 0, 4);
        raise(Subject::lost, 4, 0);
        CHECK(pass(second).empty());
        stopped = 0;
        CHECK(pass(3 * second).empty());
        stopped = -1;
        CHECK(pass(3 * second) == Lines{"0 of 4"});
    }
}

TEST_CASE_METHOD(Ring, "A switch is blamed though its lanes are lost more than a second apart") {
    raise(Subject::lost, 2, 0);
    raise(Subject::lost, 4, 0);
    CHECK(pass(1200 * millisecond).empty());
    raise(Subject::lost, 8, 12);
    const Lines lines = pass(5 * second);
    REQUIRE(lines.size() == 1);
    CHECK(lines[0].starts_with("2 of 0. No host is common"));
}

TEST_CASE_METHOD(Ring, "A demotion explains the losses of its own host, and no others") {
    raise(Subject::lost, 0, 4);
    raise(Subject::demoted, 4, 8);
    CHECK(pass(3 * second) == Lines{"4 of 8"});
    raise(Subject::lost, 12, 14);
    CHECK(pass(3 * second) == Lines{"12 of 14"});
}

TEST_CASE_METHOD(Ring, "The lanes of a dead process are not blamed on a rail") {
    raise(Subject::lost, 0, 4);
    ranks[0].withdraw_losses(4);
    CHECK(pass(3 * second).empty());
}

TEST_CASE_METHOD(Ring, "The closing line waits for the end of the job") {
    raise(Subject::job_ends, 3, 6);
    raise(Subject::job_ends, 6, 3);
    CHECK(pass(20 * second).empty());
    for (Incidents& rank : ranks) rank.print_due(never);
    CHECK(printed == Lines{"3 of 6"});
}

TEST_CASE("A malformed claim is ignored") {
    const std::string good = Claim{Subject::lost, Knowledge::saw_it, {1, 2}, "tcp:0", {"a", "b"}}.encode();
    CHECK(Claim::decode(good).value_or(Claim{}).encode() == good);
    CHECK(!Claim::decode(good.substr(0, 17)));
    CHECK(!Claim::decode(good + "\nc"));
    CHECK(!Claim::decode('\x7f' + good.substr(1)));
}

} // namespace shunt::bml::r2
