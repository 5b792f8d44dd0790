// The engine, driving a pipe that stands in for the transports. It never times a sleep out, so a lost wake-up hangs.
#include "runtime/progress/engine.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <future>
#include <optional>
#include <random>
#include <thread>

#include "runtime/progress/doorbell_socket.hpp"
#include "test/support/catch.hpp"

using namespace shunt;
using namespace std::chrono_literals;

namespace {

constexpr int threads = 5;

// Each byte in the pipe is a message for the thread of that number.
class Pipe final : public Driver {
public:
    explicit Pipe(bool oversubscribed = false) {
        REQUIRE(pipe2(ends_.data(), O_NONBLOCK) == 0);
        const Engine::Guard guard;
        engine.start(*this, {oversubscribed});
    }
    ~Pipe() override {
        const Engine::Guard guard;
        engine.stop();
        for (const int end : ends_) close(end);
    }

    void send(int thread) const {
        const auto byte = static_cast<unsigned char>(thread);
        if (write(ends_[1], &byte, 1) != 1) std::abort();
    }
    void receive(int thread) {
        const Engine::Guard guard;
        engine.wait_until([&] {
            if (arrived[thread] == 0) return false;
            --arrived[thread];
            return true;
        });
    }

    int progress() override {
        unsigned char thread = 0;
        if (read(ends_[0], &thread, 1) != 1) return 0;
        ++arrived.at(thread);
        return 1;
    }
    void flush() override {}
    void housekeeping(Nanos) override { ++housekeepings; }
    Nanos prepare_to_sleep(std::vector<pollfd>& descriptors) override {
        descriptors.push_back({ends_[0], POLLIN, 0});
        ++sleeps;
        return before_sleep ? before_sleep() : never;
    }
    void woke() override {}

    std::array<int, threads> arrived{};
    std::atomic<int> sleeps = 0;
    int housekeepings = 0;
    std::function<Nanos()> before_sleep;

private:
    std::array<int, 2> ends_{};
};

template <class Base>
struct Recording final : Base {
    template <class... Arguments>
    explicit Recording(bool anywhere, Arguments&... arguments) : Base(arguments...) {
        this->on_any_thread = anywhere;
    }
    void run() override {
        thread = std::this_thread::get_id();
        ++runs;
    }
    void await_run() const {
        while (runs == 0) std::this_thread::sleep_for(100us);
    }

    std::thread::id thread;
    std::atomic<int> runs = 0;
};

struct FlagWatch : Watch {
    explicit FlagWatch(Doorbell& doorbell) : Watch(doorbell) {}
    bool ready() override { return flag; }
    std::atomic<bool> flag = false;
};

} // namespace

TEST_CASE("the progress thread runs the tasks that it may, and no others", "[engine]") {
    const Pipe pipe;
    Recording<Task> users(false), anybodys(true);
    std::optional<Engine::BackgroundWork> work;
    {
        const Engine::Guard guard;
        work.emplace();
        engine.schedule(users);
        engine.schedule(anybodys);
    }
    anybodys.await_run();
    const Engine::Guard guard;
    work.reset();
    CHECK(anybodys.thread != std::this_thread::get_id());
    CHECK(users.runs == 0);
    engine.progress();
    CHECK(users.thread == std::this_thread::get_id());
    CHECK(anybodys.runs == 1);
}

TEST_CASE("a task that is posted without the lock ends a sleep", "[engine]") {
    const Pipe pipe;
    Recording<Task> task(GENERATE(false, true));
    const std::jthread poster([&] {
        while (pipe.sleeps == 0) std::this_thread::sleep_for(100us);
        engine.post(task);
    });
    const Engine::Guard guard;
    engine.wait_until([&] { return task.runs != 0; });
    CHECK(task.runs == 1);
}

TEST_CASE("a watch runs once when it is ready, and not if it is withdrawn", "[engine]") {
    const Pipe pipe;
    Doorbell doorbell;
    Recording<FlagWatch> kept(true, doorbell), withdrawn(true, doorbell);
    {
        const Engine::Guard guard;
        engine.watch(kept);
        engine.watch(withdrawn);
        engine.progress();
        CHECK(kept.runs == 0);
        engine.unwatch(withdrawn);
    }
    withdrawn.flag = kept.flag = true;
    kept.await_run();
    const Engine::Guard guard;
    engine.progress();
    CHECK(kept.runs == 1);
    CHECK(withdrawn.runs == 0);
}

TEST_CASE("a doorbell wakes its owner once each time that it is armed", "[engine]") {
    Doorbell doorbell;
    Doorbell::Listener listener{&doorbell, {}};
    DoorbellSocket owner, ringer;
    const auto is_rung = [&] {
        std::vector<pollfd> descriptors;
        owner.prepare_to_sleep(descriptors);
        const bool readable = poll(descriptors.data(), descriptors.size(), 0) == 1;
        owner.woke();
        return readable;
    };
    owner.add(listener);
    for (int round = 0; round < 2; ++round) {
        CHECK(owner.arm());
        CHECK_FALSE(owner.arm());
        CHECK_FALSE(is_rung());
        ringer.wake_owner_of(doorbell);
        CHECK(is_rung());
        ringer.wake_owner_of(doorbell);
        CHECK_FALSE(is_rung());
    }
}

// The pauses leave the waiters spinning, yielding, napping and asleep.
TEST_CASE("threads pass a token round, through the driver or behind its back", "[engine]") {
    Pipe pipe(GENERATE(false, true));
    constexpr int laps = 40;
    int passes = 0; // guarded by the token
    const auto play = [&](int thread) {
        std::minstd_rand random(1 + thread);
        for (int lap = 0; lap < laps; ++lap) {
            pipe.receive(thread);
            ++passes;
            if (random() % 4 == 0) std::this_thread::sleep_for(random() % 4 == 0 ? 8ms : 200us);
            if (random() % 2 == 0) {
                pipe.send((thread + 1) % threads);
            } else {
                const Engine::Guard guard;
                ++pipe.arrived[(thread + 1) % threads];
            }
        }
    };
    {
        std::array<std::jthread, threads> team;
        for (int thread = 0; thread < threads; ++thread) team[thread] = std::jthread(play, thread);
        pipe.send(0);
    }
    CHECK(passes == laps * threads);
}

TEST_CASE("what a condition throws reaches the thread that waits for it", "[engine]") {
    Pipe pipe;
    bool fails = false;
    auto waiter = std::async(std::launch::async, [&] {
        const Engine::Guard guard;
        engine.wait_until([&] { return fails ? throw std::range_error("failed") : false; });
    });
    while (pipe.sleeps == 0) std::this_thread::sleep_for(100us);
    {
        const Engine::Guard guard;
        fails = true;
        CHECK_NOTHROW(engine.progress());
    }
    CHECK_THROWS_AS(waiter.get(), std::range_error);
}

TEST_CASE("a delegated step is run by the thread that polls, or else by its own", "[engine]") {
    Pipe pipe;
    std::thread::id runner;
    int runs = 0;
    auto step = [&] {
        runner = std::this_thread::get_id();
        return ++runs % 3 == 0;
    };
    const auto caller = std::async(std::launch::async, [&] {
                            engine.delegate(Condition::of(step));
                            return std::this_thread::get_id();
                        }).get();
    CHECK((runner == caller && runs == 3));

    // This thread keeps the lock, so the other cannot serve itself.
    std::jthread other;
    const Engine::Guard guard;
    other = std::jthread([&] { engine.delegate(Condition::of(step)); });
    while (runs != 6) engine.progress();
    CHECK(runner == std::this_thread::get_id());
}

TEST_CASE("a wait that housekeeping has ended does not go to sleep", "[engine]") {
    Pipe pipe;
    const Engine::Guard guard;
    int needless_sleeps = 0;
    for (int rounds_before = 0; rounds_before < 300; ++rounds_before) {
        for (int round = 0; round < rounds_before; ++round) engine.progress();
        const auto is_done = [&, before = pipe.housekeepings] { return pipe.housekeepings != before; };
        pipe.before_sleep = [&] { return needless_sleeps += is_done(), Nanos{0}; };
        engine.wait_without_spinning(is_done);
        pipe.before_sleep = nullptr;
    }
    CHECK(needless_sleeps == 0);
}
