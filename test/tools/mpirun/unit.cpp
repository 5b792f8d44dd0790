#include <cstdlib>
#include <deque>

#include "framework/parameter/parameter.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "framework/util/text_file.hpp"
#include "runtime/topology/locality.hpp"
#include "test/support/catch.hpp"
#include "test/support/input.hpp"
#include "tools/mpirun/options/hosts.hpp"
#include "tools/mpirun/options/slurm_hosts.hpp"
#include "tools/mpirun/placement/job_map.hpp"
#include "tools/mpirun/placement/rankfile.hpp"

namespace shunt::launch {
namespace {

constexpr char two_packages[] = "package:2 numa:1 core:4 pu:2";

// Each rank's processors. Another job holds the cores of `taken`.
std::string placed(const char* bind_to, const char* map_by, int ranks, const char* allowed = "0-15",
                   const char* taken = "") {
    const ScopedParameter binding("hwloc_base_binding_policy", bind_to);
    const ScopedParameter mapping("rmaps_base_mapping_policy", map_by);
    Topology topology(two_packages);
    topology.restrict_to(CpuSet::parse(allowed));
    const auto claim = [&](const hwloc_obj& core) { return !CpuSet::parse(taken).overlaps(core.cpuset); };
    std::vector<std::string> sets;
    for (const CpuSet& set : place_ranks(topology, Placement::requested(), std::vector<Demand>(ranks), claim))
        sets.push_back(set.text());
    return join(sets, " ");
}

// A command line, with its parameters in force.
class Parsed {
public:
    explicit Parsed(const std::string& line) : options(parse_options(split_words(line))) {
        for (const auto& [name, setting] : options.settings) parameters_.emplace_back(name, setting.value);
        if (!options.rankfile.empty()) apply_rankfile(options);
    }

    Options options;

private:
    std::deque<ScopedParameter> parameters_;
};

// Each rank's host, where a has one package of two cores, and every other host two such.
std::string mapped(const std::string& line, bool may_survey = false) {
    Parsed parsed(line);
    const Placement placement = Placement::requested();
    map_job(parsed.options, placement, [&](const std::vector<Host>& hosts) {
        CHECK(may_survey);
        std::vector<Capacity> capacities;
        capacities.reserve(hosts.size());
        for (const Host& host : hosts)
            capacities.push_back(
                capacity_of(Topology(host.name == "a" ? "package:1 core:2 pu:2" : "package:2 core:2 pu:2"), placement));
        return capacities;
    });
    std::string text;
    for (const Application& application : parsed.options.applications) text += join(application.rank_hosts, "");
    return text;
}

// Each rank's processors on one host.
std::string bound(const std::string& line) {
    const ScopedParameter automatic("hwloc_base_binding_policy", "");
    const Parsed parsed(line + " x");
    std::vector<Demand> demands(parsed.options.applications[0].ranks);
    for (std::size_t rank = 0; rank < parsed.options.rank_slots.size(); ++rank)
        demands[rank].slots = parsed.options.rank_slots[rank];
    std::vector<std::string> sets;
    for (const CpuSet& set :
         place_ranks(Topology(two_packages), Placement::requested(), demands, [](const hwloc_obj&) { return true; }))
        sets.push_back(set.text());
    return join(sets, " ");
}

// Each part as RANKS@HOSTS FOLDER VARIABLES COMMAND.
std::string parts_of(const std::string& line) {
    const Parsed parsed(line);
    std::string text;
    for (const Application& part : parsed.options.applications) {
        text += std::to_string(part.ranks) + '@';
        for (const Host& host : hosts_of(parsed.options, part)) text += host.name;
        text += ' ' + part.folder + ' ';
        for (const auto& [name, value] : part.exports) text += join({name, value}, "=") + ',';
        text += ' ' + join(part.command, "|") + ';';
    }
    return text;
}

std::string hosts_in(const std::string& contents) {
    std::vector<Host> hosts;
    add_hostfile(hosts, test::TemporaryFile(contents).path());
    std::string text;
    for (const Host& host : hosts)
        text += format("%s*%d%s ", host.name.c_str(), host.slots, host.one_per_core ? "+" : "");
    return text;
}

TEST_CASE("by default each rank gets a free core, or none is bound", "[launch]") {
    CHECK(placed("", "", 3) == "0-1 2-3 4-5");
    CHECK(placed("", "", 9).empty());
    CHECK(placed("", "", 2, "5,12-13") == "5 12-13");
    CHECK(placed("", "", 3, "5,12-13").empty());
    CHECK(placed("", "", 2, "0-15", "0,4") == "2-3 6-7");
    CHECK(placed("", "", 2, "0-3", "0").empty());
}

TEST_CASE("ranks are placed as --bind-to and --map-by ask", "[launch]") {
    CHECK(placed("none", "package", 2).empty());
    CHECK(placed("", "socket", 3) == "0-1 8-9 2-3");
    CHECK(placed("numa", "numa", 3) == "0-7 8-15 0-7");
    CHECK(placed("package", "core", 2) == "0-7 0-7");
    CHECK(placed("hwthread", "", 3) == "0 1 2");
    CHECK(placed("core", "ppr:2:package:PE=2", 4) == "0-3 4-7 8-11 12-15");
    CHECK(placed("core:overload-allowed", ":OVERSUBSCRIBE", 3, "0-3") == "0-1 2-3 0-1");
    CHECK(placed("l3cache", "", 1) == "0-15");
    for (const char* bad : {"ppr", "ppr:0:core", "core:PE=", "rack"}) CHECK_THROWS(placed("", bad, 1));
}

TEST_CASE("ranks keep to a list of cores, and are numbered as --rank-by asks", "[launch]") {
    CHECK(bound("-n 2 --cpu-set 5,1-2") == "10-11 2-3");
    CHECK(bound("-n 3 --cpu-list 5,1").empty());
    CHECK(bound("-n 3 --cpu-list 5,1 --bind-to cpu-list:ordered") == "10-11 2-3 10-11");
    CHECK(bound("-n 2 --map-by pe-list=5,1:ordered") == "10-11 2-3");
    CHECK(bound("-n 2 --cpu-set 1,2,5 --map-by socket --bind-to socket") == "2-5 10-11");
    CHECK(bound("-n 2 --use-hwthread-cpus --cpus-per-proc 3") == "0-2 3-5");
    CHECK(bound("-n 2 --use-hwthread-cpus --cpu-set 9,3") == "9 3");
    CHECK(bound("-n 4 --npersocket 2") == "0-7 0-7 8-15 8-15");
    CHECK(bound("-n 3 --npersocket 2 --bind-to core --map-by :PE=2") == "0-3 4-7 8-11");
    CHECK(bound("-n 2 -ppn 2 --map-by socket:PE=2") == "0-3 8-11");
    CHECK(bound("-n 4 --map-by socket --rank-by slot") == "0-1 8-9 2-3 10-11");
    CHECK(bound("-n 4 --map-by socket --rank-by core") == "0-1 2-3 8-9 10-11");
    CHECK(bound("-n 4 --map-by socket --rank-by fill") == "0-1 2-3 8-9 10-11");
    CHECK(bound("-n 4 --map-by ppr:2:socket --rank-by socket") == "0-1 8-9 2-3 10-11");
    for (const char* bad :
         {"--cpu-set 8", "--cpu-set 2-1", "--cpu-set -1", "--cpu-set 0-", "--rank-by rack", "--rank-by socket:span"})
        CHECK_THROWS(bound(std::string("-n 1 ") + bad));
}

TEST_CASE("mpirun chooses each rank's host", "[launch]") {
    CHECK(mapped("-H b:2,a x") == "bba");
    CHECK(mapped("-H a:2,b,c -n 7 x") == "aaabbcc");
    CHECK(mapped("-H a:3,b,c:2 --map-by node x") == "abcaca");
    CHECK(mapped("-H a:3,b,c:2 --map-by node --rank-by slot -n 5 x") == "aabcc");
    CHECK(mapped("-H a:3,b:3 --rank-by node -n 4 x") == "abaa");
    CHECK(mapped("-hosts a,b -perhost 2 -n 5 x") == "aabba");
    CHECK(mapped("-H a:4,b:4 --pernode x") == "ab");
    CHECK(mapped("-H a:2,b:2 -n 1 x : -n 1 -H c x : -n 2 x") == "acab");
    CHECK(mapped("-H a,b --npersocket 2 x", true) == "aabbbb");
    CHECK(mapped("-H a,b --npersocket 2 --rank-by span x", true) == "abbabb");
    CHECK(mapped("-H a:4,b:4 --map-by socket:span -n 3 x", true) == "abb");
    CHECK(mapped("-H a,b -perhost allcores x", true) == "aabbbb");

    const test::TemporaryFile file("a\nb\n");
    CHECK(mapped("-f " + file.path() + " -ppn 1 x") == "ab");
    CHECK(mapped("-f " + file.path() + " x", true) == "aabbbb");
    CHECK(mapped("-f " + file.path() + " --map-by :PE=2 x", true) == "abb");
    CHECK(mapped("-f " + file.path() + " --use-hwthread-cpus -n 5 x", true) == "aaaab");
}

TEST_CASE("a rankfile reads the same in each of its forms", "[launch]") {
    for (const char* contents :
         {"rank 0=b slot=1:0-1\nrank 1=a slot=0,7\nrank 2=b slot=0:*\n",
          "\uFEFF# c\r\nRank 2 = B\tslots = 0-3 # d\r\n\r\nrank 1=\"a\" slot=0:0;1:3\r\nrank 0=+n1 slot=4, 5",
          "rank 0=b.example.org slot=S1:0,1\nrank 1=+n0 slot=0:0,1:3\nrank 2=b slot=\"0:0-3\"\n"}) {
        CAPTURE(contents);
        const test::TemporaryFile file(contents);
        CHECK(mapped("-H a,b -rf " + file.path() + " x") == "bab");
        CHECK(mapped("-H a,b --map-by rankfile:file=" + file.path() + " -n 1 x : -n 1 y") == "ba");
        CHECK(bound("-H a,b --rankfile " + file.path()) == "8-11 0-1,14-15 0-7");
    }
    for (const char* bad :
         {"rank 1=a", "rank x=a slot=0", "rank 1=a slot=0 1", "rank 1=a slot=1:", "rank 1=a slot=x:0",
          "rank 0=a slot=1", "rank 1=c slot=0", "rank 1=+n2 slot=0", "rank 1=a:2 slot=0", "a slots=2"}) {
        CAPTURE(bad);
        const test::TemporaryFile file(std::string("rank 0=a slot=0\n") + bad);
        CHECK(test::complaint_of([&] {
                  mapped("-H a,b -rf " + file.path() + " x");
              }).starts_with(file.path() + ", line 2: "));
    }
    const test::TemporaryFile file("rank 0=a slot=0:4");
    CHECK(test::complaint_of([&] { bound("-n 2 -rf " + file.path()); }).find("no line for rank 1") !=
          std::string::npos);
    CHECK(
        test::complaint_of([&] { bound("-rf " + file.path()); }).starts_with("slot=0:4 in the rankfile names core 4"));
}

TEST_CASE("a variable is for one part, or for all", "[launch]") {
    CHECK(parts_of("-env A 1 -x B=2 -n 1 x : -n 1 -genv C=3 -genv A 4 y : -n 1 --env=C=5 -env B '' z") ==
          "1@  A=1,B=2,C=3, x;1@  A=4,B=2,C=3, y;1@  A=4,B=,C=5, z;");
    CHECK(parts_of("-genv A b=c x") == "0@  A=b=c, x;");
    CHECK_THROWS(parts_of("-genv A"));
    CHECK_THROWS(parts_of("-env =1 x"));
}

TEST_CASE("a file of programs reads the same in each of its forms", "[launch]") {
    for (const char* contents :
         {"-n 1 -genv A 1 x 'a b' \"#\"\n-np 2 -host c -wdir w y\n",
          "\uFEFF# c\r\n-genv A=1\r\n\r\n\t-n 1 \\\r\n x \u201Ca b\u201D '#' # d\r\n-n=2 -H c -wd w y",
          "-n 1 x 'a b' '#' : -n 2 -H c -genv A 1 -wd w y \\", "-n 1 -x A=1 x 'a b' '#' :\n-n 2 -H c -wd w y\n"}) {
        CAPTURE(contents);
        const test::TemporaryFile file(contents);
        CHECK(parts_of("-H a,b --app " + file.path() + " -wdir v") == "1@ab v A=1, x|a b|#;2@c w A=1, y;");
    }
    for (const char* bad : {"-n 1", "y", "-n 1 --nonsense y", "-n one y", "-n 1 y 'a", "-configfile z"}) {
        CAPTURE(bad);
        const test::TemporaryFile file(std::string("-n 1 x\n") + bad);
        CHECK(test::complaint_of([&] {
                  parts_of("-configfile " + file.path());
              }).starts_with(file.path() + ", line 2: "));
    }
    const test::TemporaryFile empty("# nothing\n");
    CHECK(test::complaint_of([&] { parts_of("--app " + empty.path()); }).find("names no program") != std::string::npos);
    CHECK(test::complaint_of([&] { parts_of("--app " + empty.path() + " x"); }).starts_with("with --app"));
}

TEST_CASE("Slurm's lists of hosts are expanded", "[launch]") {
    const auto expanded = [](const char* hosts, const char* tasks) {
        setenv("SLURM_JOB_ID", "1", 1);
        setenv("SLURM_JOB_NODELIST", hosts, 1);
        setenv("SLURM_TASKS_PER_NODE", tasks, 1);
        std::string text;
        try {
            for (const Host& host : slurm_hosts()) text += format("%s*%d ", host.name.c_str(), host.slots);
        } catch (const Error&) {
            text = "error";
        }
        for (const char* name : {"SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_TASKS_PER_NODE"}) unsetenv(name);
        return text;
    };
    CHECK(expanded("n[09-10,7]-ib,m", "2(x3),1") == "n09-ib*2 n10-ib*2 n7-ib*2 m*1 ");
    CHECK(expanded("r[1-2]n[1-2]", "1(x4)") == "r1n1*1 r1n2*1 r2n1*1 r2n2*1 ");
    for (const char* bad : {"", "n[1", "n]1[", "n[a]", "n1]"}) CHECK(expanded(bad, "1") == "error");
}

TEST_CASE("a device is nearer in the rank's own package", "[launch]") {
    const Topology topology(two_packages);
    const CpuSet rank = CpuSet::parse("2-3");
    CHECK(distance_between(topology, rank, CpuSet::parse("0-3\n")) == 0);
    CHECK(distance_between(topology, rank, CpuSet::parse("4-7")) == 1);
    CHECK(distance_between(topology, rank, CpuSet::parse("8-15")) == 2);
    CHECK(distance_to_device("no-such-device") == 0);
}

TEST_CASE("a hostfile reads the same in each of its forms", "[launch]") {
    for (const char* file :
         {"a slots=2\nb cpu=1\n", "a:2\nb:1", "a\nb:1\na\n", "\uFEFFa\tSlots = 2 # x\r\n\r\n\"b\" slots=1\r\n",
          "a max_slots=2\nb slots=\"1\" max-slots=9\n"}) {
        CHECK(hosts_in(file) == "a*2 b*1 ");
    }
    CHECK(hosts_in("a\nb\nb\n") == "a*1+ b*2 ");
    for (const char* bad : {"", "# none", "a b", "a,b", "a slots=0", "a slots=two", "a:", "a slot=2", "-x"}) {
        CAPTURE(bad);
        CHECK(test::complaint_of([&] { hosts_in(bad); }).find("/tmp/shunt-test-") != std::string::npos);
    }
}

} // namespace
} // namespace shunt::launch
