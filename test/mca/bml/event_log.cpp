#include "mca/bml/r2/report/event_log.hpp"

#include <fcntl.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>

#include "framework/util/descriptor.hpp"
#include "test/support/catch.hpp"

namespace shunt::bml::r2 {
namespace {

namespace fs = std::filesystem;

std::atomic<int> warnings;

void count_warning(std::string_view) {
    ++warnings;
}

struct Folder {
    Folder() {
        warnings = 0;
        fs::create_directory(path);
    }
    ~Folder() { fs::remove_all(path); }

    std::string read(const std::string& name) const {
        std::ifstream file(path / name);
        return {std::istreambuf_iterator<char>(file), {}};
    }

    fs::path path = fs::temp_directory_path() / ("shunt-event-log-" + std::to_string(getpid()));
};

} // namespace

TEST_CASE_METHOD(Folder, "Appending does not wait for a file that another writer holds") {
    const std::string name = path / "events";
    Descriptor holder(::open(name.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600));
    struct flock whole {
        .l_type = F_WRLCK, .l_whence = SEEK_SET
    };
    REQUIRE(fcntl(holder.get(), F_OFD_SETLK, &whole) == 0);

    EventLog log(file_sink(name, {}), count_warning, true);
    log.append({0, "second"});
    log.append({0, "third"});
    REQUIRE(::write(holder.get(), "first\n", 6) == 6);
    holder.reset();
    REQUIRE(log.flush());
    CHECK(read("events") == "first\nsecond\nthird\n");
    CHECK(warnings == 0);
}

TEST_CASE_METHOD(Folder, "A log that cannot be written warns once, and is written when it can be") {
    EventLog log(file_sink((path / "later" / "events").string(), {}), count_warning, true);
    log.append({0, "dropped"});
    REQUIRE(log.flush());
    fs::create_directory(path / "later");
    log.append({0, "kept"});
    REQUIRE(log.flush());
    CHECK(read("later/events") == "kept\n");
    CHECK(warnings == 1);
}

TEST_CASE_METHOD(Folder, "A log that is moved away is begun again") {
    {
        EventLog log(file_sink((path / "events").string(), {}), count_warning, true);
        log.append({0, "old"});
        REQUIRE(log.flush());
        fs::rename(path / "events", path / "events.1");
        log.append({0, "new"});
    }
    CHECK(read("events.1") == "old\n");
    CHECK(read("events") == "new\n");
}

TEST_CASE_METHOD(Folder, "A pattern's names stay in its folder, and the folders are made") {
    const auto writes = [&](const char* pattern, const Identity& identity, const char* name) {
        return file_sink((path / pattern).string(), identity).write({{0, "line"}}) == 0 && read(name) == "line\n";
    };
    CHECK(writes("new/%j/%h.%r", {.job = "7", .host = "a", .rank = 12}, "new/7/a.12"));
    CHECK(writes("%%h.%x.%%%r.%", {.rank = 3}, "%h.%x.%3.%"));
    CHECK(writes("in/%j/%h", {.job = "..", .host = "../x\n%r"}, "in/_./_._x_%r"));
    CHECK(writes("in/.%j/.%h./log", {.job = ".", .host = ""}, "in/._/._./log"));
}

TEST_CASE("A log with nothing to say writes its heartbeat") {
    std::promise<std::string> third;
    std::future<std::string> written = third.get_future();
    int count = 0;
    const auto write = [&](const std::vector<EventLine>& lines) {
        if (!lines.empty() && ++count == 3) third.set_value(lines.front().text);
        return 0;
    };
    const EventLog log({"a sink", "", write, std::chrono::seconds(600)}, count_warning, true,
                       {{std::chrono::milliseconds(1), [] {
                             return EventLine{0, "running"};
                         }}});
    CHECK(written.get() == "running");
}

} // namespace shunt::bml::r2
