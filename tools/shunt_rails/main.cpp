// shunt_rails: reports the devices of a job's hosts, and tests every rail for its state, latency and bandwidth.
// The ranks agree on everything through the launcher, so the table is complete even if no rail works.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <set>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launched_job.hpp"
#include "tools/shunt_rails/diagnosis.hpp"
#include "tools/shunt_rails/report.hpp"

namespace shunt::rails {
namespace {

constexpr const char* usage = R"(usage: mpirun --host A,B,... shunt_rails [OPTION]...
Reports what each host's devices granted, or why they were skipped. Then tests every rail between every two hosts, in
both directions, or between two ranks of a single host. The exit status is 1 if a rail has a fault.
  --brief            for a bug report: of hosts that are alike, show one's healthy rails and everyone's faults
  --table-only       leave out the report on hosts and devices
  --ring             test only between each host and the next, for many hosts
  --seconds S        how long to measure each rail's bandwidth (0.3)
  --timeout S        how long to wait for an answer before a rail counts as down (5)
  --min-rate MBITS   the least Mbit/s of a rail that is not slow (2% of its cards' speed, and at most 200)
)";

struct Options {
    bool help = false;
    bool ring = false;
    bool brief = false;
    bool table_only = false;
    Criteria criteria;
};

double parse_number(const std::string& option, const char* text, const char* unit, double most) {
    char* end = nullptr;
    const double number = text ? std::strtod(text, &end) : 0;
    if (number > 0 && number <= most && *end == '\0') return number;
    throw Error(Status::bad_input,
                format("%s needs a number of %s, above 0 and up to %.0f", option.c_str(), unit, most));
}

Options parse_options(int argc, char** argv) {
    Options options;
    for (int i = 1; i < argc; ++i) {
        const std::string word = argv[i];
        if (word == "--help" || word == "-h" || word == "--ring") {
            (word == "--ring" ? options.ring : options.help) = true;
        } else if (word == "--brief" || word == "--table-only") {
            (word == "--brief" ? options.brief : options.table_only) = true;
        } else if (word == "--seconds" || word == "--timeout") {
            (word == "--seconds" ? options.criteria.duration : options.criteria.timeout) =
                static_cast<Nanos>(parse_number(word, argv[++i], "seconds", 3600) * second);
        } else if (word == "--min-rate") {
            options.criteria.least_rate = parse_number(word, argv[++i], "Mbit/s", 1e7);
        } else {
            throw Error(Status::bad_input, "'" + word + "' is not an option of shunt_rails; see --help");
        }
    }
    return options;
}

// What each tester publishes:   number of devices | Device... | obstacle \0 | inventory
struct HostRecord {
    std::vector<Device> devices;
    std::string obstacle; // why the test cannot run there
    Inventory inventory;

    std::string encode() const {
        const auto count = static_cast<std::uint32_t>(devices.size());
        return std::string(reinterpret_cast<const char*>(&count), sizeof count)
                   .append(reinterpret_cast<const char*>(devices.data()), count * sizeof(Device)) +
               obstacle + '\0' + inventory.encode();
    }

    static HostRecord decode(std::string_view bytes) {
        std::uint32_t count = 0;
        bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&count), sizeof count));
        const std::size_t end = bytes.find('\0', count * sizeof(Device));
        if (end == std::string_view::npos) throw Error(Status::failed, "the hosts run different versions of Shunt");
        std::vector<Device> devices(count);
        const std::size_t start = bytes.copy(reinterpret_cast<char*>(devices.data()), count * sizeof(Device));
        return {devices, std::string(bytes.substr(start, end - start)), Inventory::decode(bytes.substr(end + 1))};
    }
};

// Either end may be missing.
struct Rail {
    const Device* ours;
    const Device* theirs;
};

class Tester {
public:
    Tester(LaunchedJob& job, const Options& options) : job_(job), options_(options) {
        std::set<int> hosts;
        for (int rank = 0; rank < job.identity().size; ++rank) {
            if (!hosts.insert(job.host_number(rank)).second && !(job.is_on_one_host() && rank == 1)) continue;
            if (rank == job.identity().rank) position_ = static_cast<int>(testers_.size());
            testers_.push_back(rank);
        }
        try {
            if (position_ >= 0) prober_.open(job);
        } catch (const Error& error) {
            own_.obstacle = error.what(); // for after the report, which may explain it
        }
        own_.devices = prober_.devices();
        own_.inventory = prober_.inventory();
        job.publish(own_.encode());
        fence(); // only then can a PMI launcher name the hosts
        for (const int rank : testers_)
            host_width_ = std::max(host_width_, static_cast<int>(job.host_name(rank).size()));
        if (position_ == 0) print_report();
        fence();
    }

    // In each round a host sends to one other and hears from one other, so no two readings share a direction of a rail.
    bool run() {
        const int hosts = static_cast<int>(testers_.size());
        const bool stands_for_others =
            position_ == 0 ||
            (position_ > 0 && options_.brief && !record_of(testers_[position_ - 1]).inventory.is_like(own_.inventory));
        for (int distance = 1; distance < hosts; ++distance) {
            if (options_.ring && distance != 1 && distance != hosts - 1) continue;
            shows_only_faults_ = options_.brief && !(stands_for_others && distance == 1);
            // Two hosts that would test each other take turns. Within a host there is only one direction.
            const int turns = 2 * distance == hosts ? 2 : 1;
            for (int turn = 0; turn < (job_.is_on_one_host() ? 1 : turns); ++turn) {
                if (position_ >= 0 && position_ * turns / hosts == turn)
                    test_host(testers_[(position_ + distance) % hosts]);
                fence();
            }
        }
        if (!options_.table_only && (stands_for_others || !all_up_)) print_later_facts();
        return all_up_;
    }

private:
    HostRecord record_of(int rank) {
        return rank == job_.identity().rank ? own_ : HostRecord::decode(job_.lookup(rank));
    }

    // Ends with the heading of the table, or throws Error if there can be none.
    void print_report() {
        Report report;
        std::string obstacle;
        for (const int rank : testers_) {
            HostRecord record = record_of(rank);
            if (obstacle.empty() && !record.obstacle.empty()) obstacle = job_.host_name(rank) + ": " + record.obstacle;
            if (rank == 0 || !job_.is_on_one_host()) report.add(job_.host_name(rank), std::move(record.inventory));
        }
        if (!options_.table_only) std::printf("%s\n", report.text().c_str());
        std::fflush(stdout);
        if (!obstacle.empty()) throw Error(Status::bad_input, obstacle);
        if (testers_.size() < 2) {
            throw Error(Status::bad_input,
                        "a test needs two ranks, and this job has one: try mpirun --host a,b "
                        "shunt_rails, or mpirun -n 2 shunt_rails for this host alone");
        }
        print_line("From", "To", "Rail", "State", "Latency, us", "Mbit/s", "");
    }

    // A device may grant something only to a connection, or change under test.
    void print_later_facts() const {
        const std::vector<Fact> facts = prober_.inventory().facts_not_in(own_.inventory);
        if (facts.empty()) return;
        std::printf("\nHost %s, after the test:\n%s", job_.identity().host.c_str(), list_facts(facts).c_str());
    }

    void test_host(int rank) {
        const std::vector<Device> theirs = record_of(rank).devices;
        bool any_tested = false;
        for (const Rail& rail : pair_off(rank, theirs)) any_tested |= test_rail(rank, rail);
        if (!any_tested) print_down(rank, "-", "no transport here reaches that host");
    }

    // Devices of one name go together if either has no address; the rest by how well they reach, as lanes do.
    std::vector<Rail> pair_off(int rank, const std::vector<Device>& theirs) {
        std::vector<std::pair<std::uint32_t, Rail>> candidates;
        for (const Device& a : prober_.devices()) {
            for (const Device& b : theirs) {
                const bool lacks_address = (a.address_length == 0 || b.address_length == 0) && label(a) == label(b);
                const std::uint32_t reach = lacks_address ? ~0U : prober_.reach(a, rank, b);
                if (reach != 0) candidates.push_back({reach, {&a, &b}});
            }
            candidates.push_back({0, {&a, nullptr}});
        }
        for (const Device& b : theirs) candidates.push_back({0, {nullptr, &b}});
        std::stable_sort(candidates.begin(), candidates.end(), [](auto& a, auto& b) { return a.first > b.first; });

        std::vector<Rail> rails;
        std::set<const Device*> taken;
        for (const auto& [reach, rail] : candidates) {
            if ((rail.ours && taken.contains(rail.ours)) || (rail.theirs && taken.contains(rail.theirs))) continue;
            taken.insert({rail.ours, rail.theirs});
            rails.push_back(rail);
        }
        std::sort(rails.begin(), rails.end(), [](const Rail& a, const Rail& b) { return label(a) < label(b); });
        return rails;
    }

    // False for a device that is no part of a rail, which is no fault.
    bool test_rail(int rank, const Rail& rail) {
        const std::string here = job_.identity().host, there = job_.host_name(rank);
        const auto lacks_address = [](const Device* device) { return device && device->address_length == 0; };
        const auto is_in_use = [&](const Device* device) {
            // tcp lists the cards that nobody has set up, and keeps the address of one whose link is down.
            return device && (!lacks_address(device) || std::string_view(device->btl) != "tcp");
        };
        if (!is_in_use(rail.ours) && !is_in_use(rail.theirs)) {
            if (rail.ours && !shows_only_faults_ && told_unused_.insert(rail.ours).second)
                print_line(here, "-", label(rail), "unused", "-", "-", "no IP address");
            return false;
        }
        if (lacks_address(rail.ours) || lacks_address(rail.theirs)) {
            print_down(rank, label(rail), "no link or no address on " + (lacks_address(rail.ours) ? here : there));
            return true;
        }
        if (!rail.ours || !rail.theirs) {
            const std::string note = job_.is_on_one_host() ? "it leads only to other hosts" : "only on " + here;
            if (rail.ours && !shows_only_faults_) print_line(here, there, label(rail), "unpaired", "-", "-", note);
            return false;
        }
        const Diagnosis found = diagnose(prober_, *rail.ours, rank, *rail.theirs, options_.criteria);
        constexpr const char* states[] = {"up", "SLOW", "LOSSY", "MTU", "CORRUPT", "DOWN"};
        const bool is_down = found.state == Diagnosis::State::down;
        all_up_ &= found.state == Diagnosis::State::up;
        if (found.state == Diagnosis::State::up && shows_only_faults_) return true;
        print_line(here, there, label(rail), states[static_cast<int>(found.state)],
                   found.latency > 0 && !is_down ? format("%.1f", found.latency * 1e6) : "-",
                   found.rate > 0 ? format("%.0f", found.rate) : "-", found.note);
        return true;
    }

    static std::string label(const Device& device) {
        return std::strcmp(device.btl, device.name) == 0 ? device.name : format("%.32s:%.64s", device.btl, device.name);
    }

    static std::string label(const Rail& rail) {
        const std::string first = label(rail.ours ? *rail.ours : *rail.theirs);
        return rail.theirs && label(*rail.theirs) != first ? format("%s->%.64s", first.c_str(), rail.theirs->name)
                                                           : first;
    }

    void print_down(int rank, const std::string& rail, const std::string& cause) {
        all_up_ = false;
        print_line(job_.identity().host, job_.host_name(rank), rail, "DOWN", "-", "-", cause);
    }

    void print_line(const std::string& from, const std::string& to, const std::string& rail, const char* state,
                    const std::string& latency, const std::string& bandwidth, const std::string& note) const {
        std::printf("%-*s  %-*s  %-22s  %-8s  %11s  %7s%s%s\n", host_width_, from.c_str(), host_width_, to.c_str(),
                    rail.c_str(), state, latency.c_str(), bandwidth.c_str(), note.empty() ? "" : "  ", note.c_str());
        std::fflush(stdout);
    }

    // It has no limit of its own: every rank's tests have, and the launcher ends the job if a rank dies.
    void fence() {
        enum Outcome { waiting, passed, failed };
        const auto outcome = std::make_shared<std::atomic<Outcome>>(waiting);
        job_.start_fence({}, [outcome](bool succeeded) { *outcome = succeeded ? passed : failed; });
        prober_.serve_until([&] { return *outcome != waiting; }, never);
        if (*outcome == failed) throw Error(Status::failed, "the launcher lost touch with another host");
    }

    LaunchedJob& job_;
    const Options& options_;
    Prober prober_;
    HostRecord own_;
    std::vector<int> testers_; // the first rank of each host, or the first two of the only one
    int position_ = -1;        // of this rank among them
    std::set<const Device*> told_unused_;
    int host_width_ = 4;
    bool shows_only_faults_ = false;
    bool all_up_ = true;
};

} // namespace
} // namespace shunt::rails

int main(int argc, char** argv) {
    using namespace shunt;
    std::unique_ptr<LaunchedJob> job;
    try {
        const rails::Options options = rails::parse_options(argc, argv);
        if (options.help) return std::fputs(rails::usage, stdout) < 0 ? 2 : 0;
        job = LaunchedJob::join();
        return rails::Tester(*job, options).run() ? 0 : 1;
    } catch (const Error& error) {
        report(error.what());
        if (job) job->abort(2, error.what());
        return 2;
    }
}
