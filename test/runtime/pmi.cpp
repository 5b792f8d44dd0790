#include <sys/socket.h>

#include <algorithm>
#include <condition_variable>
#include <random>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/pmi/meeting.hpp"
#include "test/support/catch.hpp"

namespace shunt::pmi {
namespace {

using Fields = std::map<std::string, std::string>;

// A launcher that holds its clients to the protocol, and answers a byte at a time. Make it before its clients.
class FakeLauncher {
public:
    explicit FakeLauncher(int size = 1) : size_(size) {}

    // By command, in place of the usual answer. An empty one hangs up.
    Fields answers;
    Fields values, names;
    std::size_t vallen_max = 64;
    int gets = 0;

    Descriptor accept() {
        int ends[2];
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
        threads_.emplace_back([this, socket = Descriptor(ends[0])] { serve(socket.get()); });
        return Descriptor(ends[1]);
    }
    Client connect(int rank = 0) { return {accept(), rank, size_}; }

private:
    void serve(int socket) {
        std::string line;
        for (char letter = 0; recv(socket, &letter, 1, 0) == 1;) {
            line += letter;
            if (letter != '\n') continue;
            const std::string reply = line.size() < 1024 ? answer(std::exchange(line, "")) : "";
            for (const char byte : reply) send(socket, &byte, 1, MSG_NOSIGNAL);
            if (!reply.ends_with('\n')) break;
        }
        shutdown(socket, SHUT_RDWR);
    }

    std::string answer(const std::string& line) {
        Fields request;
        for (const std::string& word : split_list(line, ' ')) {
            const std::vector<std::string> parts = split_list(word, '=');
            if (parts.size() != 2) return "";
            request[parts[0]] = parts[1];
        }
        std::unique_lock lock(mutex_);
        const std::string& command = request["cmd"];
        if (answers.contains(command)) return answers[command];
        if (command == "init") return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n";
        if (command == "get_maxes") return format("vallen_max=%zu  cmd=maxes keylen_max=64\n", vallen_max);
        if (command == "get_my_kvsname") return "cmd=my_kvsname kvsname=kvs_1_0\n";
        if (command == "put") {
            const bool fits = request["value"].size() < vallen_max && request["key"].size() < 64;
            return fits && uncommitted_.emplace(request["key"], request["value"]).second ? "cmd=put_result\n"
                                                                                         : "cmd=put_result rc=-1\n";
        }
        if (command == "get") {
            ++gets;
            if (!values.contains(request["key"])) return "cmd=get_result rc=-1 msg=not_found value=unknown\n";
            return "cmd=get_result rc=0 msg=success value=" + values[request["key"]] + '\n';
        }
        if (command == "barrier_in") return await_barrier(lock);
        return answer_about_name(command, request);
    }

    // As Slurm does.
    std::string answer_about_name(const std::string& command, Fields& request) {
        const std::string& service = request["service"];
        if (command == "publish_name") {
            names[service] = request["port"];
            return "cmd=publish_result info=ok\n";
        }
        if (command == "unpublish_name") {
            names.erase(service);
            return "cmd=unpublish_result info=ok\n";
        }
        if (command != "lookup_name") return "";
        return "cmd=lookup_result " + (names.contains(service) ? "info=ok port=" + names[service] : "info=fail") + '\n';
    }

    std::string await_barrier(std::unique_lock<std::mutex>& lock) {
        const int needed = (arrivals_++ / size_ + 1) * size_;
        if (arrivals_ == needed) values.merge(uncommitted_);
        arrived_.notify_all();
        arrived_.wait(lock, [&] { return arrivals_ >= needed; });
        return "cmd=barrier_out\n";
    }

    const int size_;
    Fields uncommitted_;
    int arrivals_ = 0;
    std::mutex mutex_;
    std::condition_variable arrived_;
    std::vector<std::jthread> threads_;
};

void expect_error(const std::function<void()>& action, const char* part) {
    std::string message = "no error";
    try {
        action();
    } catch (const Error& error) {
        message = error.what();
    }
    INFO(message);
    CHECK(message.find(part) != std::string::npos);
}

// A letter for each rank's host, or "none".
std::string hosts_in(const std::optional<ProcessMapping>& mapping, int ranks) {
    if (!mapping) return "none";
    std::string hosts;
    for (int rank = 0; rank < ranks; ++rank) hosts += static_cast<char>('a' + mapping->locate(rank).host);
    for (int rank = 0; rank < ranks; ++rank) {
        const HostMap::Place place = mapping->locate(rank);
        CHECK(place.end > rank);
        CHECK(std::cmp_less_equal(place.end, (hosts + '.').find_first_not_of(hosts[rank], rank)));
        CHECK(mapping->count_on_host(place.host, rank) == std::count(hosts.begin(), hosts.begin() + rank, hosts[rank]));
        CHECK(mapping->count_on_host(place.host, ranks) == std::ranges::count(hosts, hosts[rank]));
    }
    return hosts;
}

std::string hosts_in(const std::string& text, int ranks) {
    return hosts_in(ProcessMapping::parse(text, ranks), ranks);
}

TEST_CASE("PMI: the launchers' mappings are read") {
    CHECK(hosts_in("(vector,(0,2,2),(2,1,3))", 7) == "aabbccc");
    CHECK(hosts_in("(vector,(0,2,1))", 5) == "ababa");
    CHECK(hosts_in("(vector,(0,1,2),(1,1,1))", 7) == "aabaaba");
    CHECK(hosts_in("(vector,(0,8,4))", 6) == "aaaabb");
    CHECK(hosts_in("(vector,(1,1,1),(0,2,1))", 3) == "bab");
    CHECK(hosts_in("(vector,0,(1,1,2),2)", 4) == "abbc");
    CHECK(hosts_in("(vector,[(0,1,2),1]x2,2)", 7) == "aabaabc");
    CHECK(hosts_in("(vector,[[0]x2,1]x2000000000)", 4) == "aaba");
    CHECK(hosts_in("(vector,(0,2000000000,2000000000))", 2) == "aa");
    for (const char* bad :
         {"", "unknown", "(vector,)", "(vector,(0,2,1)", "(vector,(0,2,1),(0,", "(vector,(0,0,1))", "(vector,(0,1,0))",
          "(vector,(-1,2,1))", "(vector,(3,2,1))", "(vector,[0]x0)", "(vector,0)x", "(vector,(0,1,99999999999))"}) {
        INFO(bad);
        CHECK(hosts_in(bad, 4) == "none");
    }
    CHECK(ProcessMapping::parse("(vector,(0,100000,1))", 10'000'000)->count_on_host(7, 10'000'000) == 100);
}

TEST_CASE("PMI: any placement can be written as a mapping") {
    std::mt19937 random(1); // NOLINT(cert-msc51-cpp)
    for (int trial = 0; trial < 100; ++trial) {
        std::string letters = "a";
        for (unsigned more = random() % 12; more > 0; --more) // hosts are numbered as they appear
            letters += static_cast<char>('a' + random() % std::min(std::ranges::max(letters) - 'a' + 2, 3));
        std::vector<std::string> hosts;
        for (const char letter : letters) hosts.emplace_back(1, letter);
        CHECK(hosts_in(ProcessMapping::describe(hosts), static_cast<int>(hosts.size())) == letters);
    }
    CHECK(ProcessMapping::describe({"x", "y", "z", "x", "y", "z", "x"}) == "(vector,(0,3,1))");
}

TEST_CASE("PMI: bytes of any kind and length pass through short values") {
    FakeLauncher launcher;
    launcher.vallen_max = GENERATE(64, 4096);
    Client client = launcher.connect();
    for (const int length : {0, 1, 31, 32, 62, 600}) {
        std::string bytes, key = std::to_string(length);
        while (std::ssize(bytes) < length) bytes += static_cast<char>(bytes.size());
        REQUIRE(client.put(Store::values, key, bytes));
        CHECK(!client.get(Store::values, key));
        REQUIRE(client.barrier());
        CHECK(client.get(Store::values, key) == bytes);

        REQUIRE(client.put(Store::names, key, bytes));
        CHECK(client.get(Store::names, key) == bytes);
        client.unpublish(key);
        CHECK(!client.get(Store::names, key));
    }
    CHECK(launcher.names.empty());
}

TEST_CASE("PMI: through a port, the launcher tells the rank and the size") {
    FakeLauncher launcher;
    launcher.answers = {{"initack", "cmd=initack\ncmd=set size=5\ncmd=set rank=3\ncmd=set debug=0\n"},
                        {"get_appnum", "cmd=appnum rc=0 appnum=2\n"},
                        {"get_universe_size", "cmd=universe_size size=-1\n"}};
    Client client(launcher.accept(), 9);
    CHECK(client.rank() == 3);
    CHECK(client.size() == 5);
    CHECK(client.application_number() == 2);
    CHECK(!client.universe_size());
}

TEST_CASE("PMI: a launcher that breaks the protocol is an error") {
    const auto refuses = [](const char* command, const char* answer, const char* part) {
        FakeLauncher launcher;
        launcher.answers[command] = answer;
        expect_error([&] { launcher.connect().get(Store::values, "key"); }, part);
    };
    refuses("init", "", "has served another MPI program");
    refuses("init", "cmd=response_to_init rc=1\n", "refuses version 1");
    refuses("init", "cmd=response_to_init pmi_version=2\n", "refuses version 1");
    refuses("get_maxes", "cmd=maxes rc=-1\n", "no key-value space");
    refuses("get", "cmd=get_res", "the launcher is gone");
    refuses("get", "cmd=barrier_out\n", "in place of get_result");
    refuses("get", "cmd=get_result value=0a1b\n", "in place of the value");
    refuses("get", "cmd=get_result value=0x.\n", "in place of the value");
    FakeLauncher launcher(2);
    expect_error([&] { launcher.connect(2); }, "rank 2 of 2");
}

TEST_CASE("PMI: the ranks make a mapping at a cost that grows with their number") {
    const std::string hosts = "abbacabbcaab";
    const int size = static_cast<int>(hosts.size());
    FakeLauncher launcher(size);
    // Either there is none, or it has a new number each time that a host comes again.
    const auto known = ProcessMapping::parse(GENERATE("", "(vector,0,1,1,2,3,4,5,5,6,7,7,8)"), size);
    launcher.vallen_max = 1024;
    std::vector<std::future<ProcessMapping>> mappings;
    mappings.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
        mappings.push_back(std::async(std::launch::async, [&, rank, client = launcher.connect(rank)]() mutable {
            return gather_mapping(client, {hosts[rank]}, known);
        }));
    }
    for (auto& mapping : mappings) CHECK(hosts_in(mapping.get(), size) == hosts);
    CHECK(launcher.gets == size + (known ? known->hosts() : size));
}

TEST_CASE("PMI: whichever is later, a rank that is absent or one that waits, finds the other") {
    FakeLauncher launcher(5);
    Client absent = launcher.connect(0), waiting = launcher.connect(4);
    if (GENERATE(false, true)) {
        CHECK(!declare_absence(absent));
        CHECK(declare_wait_for_all(waiting) == 0);
    } else {
        CHECK(!declare_wait_for_all(waiting));
        CHECK(declare_absence(absent));
    }
    CHECK(is_absent(waiting, 0));
    CHECK(!is_absent(waiting, 1));
}

TEST_CASE("PMI: some of the ranks can meet") {
    struct Member {
        Client client;
        std::promise<bool> passed{};
        std::future<bool> has_passed = passed.get_future();
        ClientThread thread{client, [](const std::string&) {}};

        void arrive() {
            start_partial_barrier(thread, {1, 2, 4}, 0, [this](bool succeeded) { passed.set_value(succeeded); });
            thread.ask([](Client&) {}).get();
        }
    };
    FakeLauncher launcher(5);
    Member second{launcher.connect(2)}, first{launcher.connect(1)}, last{launcher.connect(4)};
    second.arrive();
    first.arrive();
    for (Member* early : {&first, &second})
        CHECK(early->has_passed.wait_for(std::chrono::seconds(0)) == std::future_status::timeout);
    last.arrive();
    for (Member* member : {&first, &second, &last}) CHECK(member->has_passed.get());
}

TEST_CASE("PMI: the client's thread notices when the launcher goes") {
    FakeLauncher launcher;
    Client client = launcher.connect();
    std::promise<std::string> failure;
    const ClientThread thread(client, [&](const std::string& cause) { failure.set_value(cause); });
    client.send_abort(1); // at which this launcher hangs up
    CHECK(failure.get_future().get() == "the launcher is gone");
}

TEST_CASE("PMI: the client's thread stops without the answer that it waits for") {
    FakeLauncher launcher(2);
    Client client = launcher.connect(0), late = launcher.connect(1);
    std::promise<void> begun;
    bool has_failed = false;
    {
        ClientThread thread(client, [&](const std::string&) { has_failed = true; });
        thread.post([&](Client& asking) {
            begun.set_value();
            asking.barrier();
        });
        begun.get_future().wait();
    }
    CHECK(!has_failed);
    CHECK(late.barrier());
}

} // namespace
} // namespace shunt::pmi
