// What the adapter does at the C boundary of a BTL.
#include "mca/btl/adapter.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <string>

#include "test/support/catch.hpp"

namespace shunt::btl {
namespace {

struct Scripted : Adapter<Scripted, Scripted> {
    static std::size_t write_address(std::uint32_t, void*) { return 0; }
    static std::uint32_t rate_reach(std::uint32_t, const shunt_btl_peer&) { return 0; }
    static Scripted* dial(std::uint32_t, const shunt_btl_peer&, shunt_btl_lane*) { throw std::bad_alloc(); }
    void close() {}
    static shunt_btl_result send(const void*, std::size_t, const void*, std::size_t, void*) { return SHUNT_BTL_DONE; }
    int poll() const {
        during_progress();
        return 0;
    }

    std::function<void()> during_progress;
};

// What a child that calls `progress` prints, if it then aborts.
std::string last_words(Scripted& btl) {
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    const pid_t child = fork();
    if (child == 0) {
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        std::signal(SIGABRT, SIG_DFL);
        dup2(ends[1], STDERR_FILENO);
        try {
            btl.progress(&btl);
        } catch (...) {
            _exit(1);
        }
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    close(ends[1]);
    std::string words(1000, '\0');
    words.resize(read(ends[0], words.data(), words.size()));
    close(ends[0]);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT ? words : "";
}

} // namespace

TEST_CASE("an exception within a BTL ends the process with its text, and does not reach the host", "[adapter]") {
    Scripted btl;
    btl.during_progress = [] { throw Error(Status::failed, "the device caught fire"); };
    // An emulator adds a line of its own about the signal.
    CHECK(last_words(btl).starts_with("shunt: cannot go on moving messages: the device caught fire\n"));
}

TEST_CASE("connect reports a lack of memory as the contract says", "[adapter]") {
    Scripted btl;
    const shunt_btl_peer peer{};
    const shunt_btl_endpoint* endpoint = btl.connect(&btl, 0, &peer, nullptr);
    const int error = errno;
    CHECK(endpoint == nullptr);
    CHECK(error == ENOMEM);
}

TEST_CASE("a debug build stops a host that calls a BTL from inside an upcall", "[adapter]") {
    Scripted btl;
    btl.during_progress = [&] { btl.address(&btl, 0, nullptr); };
    CHECK((last_words(btl).find("is_inside_call") != std::string::npos) == debug_build);
}

} // namespace shunt::btl
