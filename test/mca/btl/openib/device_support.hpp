// What the tests on Soft-RoCE have in common.
#pragma once

#include <filesystem>
#include <fstream>

#include "test/mca/btl/openib/node.hpp"
#include "test/mca/btl/openib/verbs_spy.hpp"
#include "test/support/catch.hpp"

namespace shunt::test {

inline const std::string nothing; // to compare with, so that a check that fails shows the text

inline void check_says(const std::string& text, const char* words) {
    INFO(text << " lacks " << words);
    CHECK(text.find(words) != std::string::npos);
}

// Where no fault is meant, a busy emulator must not pass for one.
inline Node::Parameters patient(Node::Parameters parameters = {}) {
    parameters.insert({{"ib_timeout", "19"},
                       {"connect_timeout", "30"},
                       {"command_timeout", "30"},
                       {"idle_time", "0"},
                       {"registration_cache_size", "0"},
                       {"receive_buffers", "128"},
                       {"send_buffers", "64"}});
    return parameters;
}

// One of the files that steer the spy, for as long as its scope lasts.
class SpyFile {
public:
    explicit SpyFile(const char* name, const char* text = "") : path_(std::getenv("VERBS_SPY")) {
        path_ /= name;
        REQUIRE((std::ofstream(path_) << text).good());
    }
    ~SpyFile() { std::filesystem::remove(path_); }

private:
    std::filesystem::path path_;
};

// The same for one of its switches.
class SpySwitch {
public:
    explicit SpySwitch(std::atomic<bool>& flag) : flag_(flag) { flag_ = true; }
    ~SpySwitch() { flag_ = false; }

private:
    std::atomic<bool>& flag_;
};

// How far one of its counters has risen since this was made.
class Rise {
public:
    explicit Rise(const VerbsSpy::Counter& counter) : counter_(counter), start_(counter) {}
    long operator()() const { return counter_ - start_; }

private:
    const VerbsSpy::Counter& counter_;
    long start_;
};

// The kernel's count of sends that found no receive buffer on rxe0.
inline long not_ready_count() {
    const std::string folder = "/sys/class/infiniband/rxe0/ports/1/hw_counters/";
    std::ofstream(folder + "lifespan") << 0;
    long count = -1;
    std::ifstream(folder + "send_rnr_err") >> count;
    REQUIRE(count >= 0);
    return count;
}

inline void transfer(Node& from, Lane& near, Node& to, Lane& far, std::uint32_t total, std::size_t length = 8) {
    run({&from, &to},
        [&] { return (from.send(near, total, length) && far.received == total) || !near.failure.empty(); });
    CHECK(near.failure + far.failure == nothing);
    CHECK(far.wrong == 0);
}

inline std::string devices_of(const Node& node) {
    std::string names = node.refusal.reason;
    for (std::uint32_t i = 0; node.btl && i < node.btl->module_count; ++i)
        names += std::string(i ? " " : "") + node.btl->modules[i]->device;
    return names;
}

} // namespace shunt::test
