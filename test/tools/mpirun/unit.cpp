#include "framework/parameter/parameter.hpp"
#include "framework/util/text.hpp"
#include "runtime/topology/locality.hpp"
#include "test/support/catch.hpp"
#include "test/support/input.hpp"
#include "tools/mpirun/options/hosts.hpp"
#include "tools/mpirun/placement/binding.hpp"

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
    for (const CpuSet& set : place_ranks(topology, Placement::requested(), ranks, claim)) sets.push_back(set.text());
    return join(sets, " ");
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
