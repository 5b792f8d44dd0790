#include "tools/mpirun/launchers/starter_plan.hpp"

#include <algorithm>
#include <map>
#include <random>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launcher_services.hpp"
#include "runtime/job/starter.hpp"
#include "tools/mpirun/launchers/forwarding.hpp"

namespace shunt::launch {
namespace {

constexpr char rank_in_variable[] = "SHUNT_MPIRUN_RANK_IN";
constexpr char job_variable[] = "SHUNT_MPIRUN_JOB";
constexpr char hosts_variable[] = "SHUNT_MPIRUN_HOSTS";
constexpr char parts_variable[] = "SHUNT_MPIRUN_PARTS";
constexpr char slots_variable[] = "SHUNT_MPIRUN_SLOTS";
constexpr char withhold_variable[] = "SHUNT_MPIRUN_WITHHOLD";
constexpr char preload_variable[] = "SHUNT_MPIRUN_PRELOAD";
constexpr char task_variable[] = "SHUNT_MPIRUN_TASK";
constexpr char input_variable[] = "SHUNT_MPIRUN_INPUT";

std::string encode_hosts(const Options& options) {
    std::map<std::string, int> numbers;
    std::vector<std::pair<int, int>> runs; // a host's number, and how many consecutive ranks it has
    for (const Application& application : options.applications) {
        for (const std::string& name : application.rank_hosts) {
            const int host = numbers.emplace(host_key(name), numbers.size()).first->second;
            if (runs.empty() || runs.back().first != host) runs.emplace_back(host, 0);
            ++runs.back().second;
        }
    }
    std::vector<std::string> items;
    for (std::size_t at = 0; at < runs.size();) {
        const auto [first, each] = runs[at];
        int hosts = 0;
        for (; at < runs.size() && runs[at] == std::pair(first + hosts, each); ++at) ++hosts;
        items.push_back(format("%d:%d:%d", first, hosts, each));
    }
    return join(items, ",");
}

Error no_plan() {
    return {Status::bad_input,
            format("%s is for the ranks that mpirun hands to another launcher, and this process lacks "
                   "the variables that tell it its place. Start the job with mpirun, and see that "
                   "the launcher passes variables on",
                   starter_option)};
}

// From "1:2,3:4", with `width` numbers to an item.
std::vector<std::vector<int>> decode_numbers(const std::string& text, std::size_t width) {
    std::vector<std::vector<int>> items;
    for (const std::string& item : split_list(text)) {
        std::vector<int>& numbers = items.emplace_back();
        for (const std::string& number : split_list(item, ':')) numbers.push_back(parse_count(number).value_or(0));
        if (numbers.size() != width) throw no_plan();
    }
    return items;
}

std::string value_of(const Environment& environment, const std::string& name) {
    const auto found = environment.find(name);
    return found != environment.end() ? found->second : "";
}

std::string name_of_piece(const char* name, std::size_t number) {
    return number == 0 ? name : format("%s_%zu", name, number);
}

void set_in_pieces(Environment& environment, const char* name, const std::string& value) {
    for (std::size_t at = 0; at < value.size(); at += longest_word)
        environment[name_of_piece(name, at / longest_word)] = value.substr(at, longest_word);
}

std::string take_pieces(Environment& environment, const char* name) {
    std::string value;
    for (std::size_t number = 0; const auto piece = environment.extract(name_of_piece(name, number)); ++number)
        value += piece.mapped();
    return value;
}

int count_in(const Environment& environment, const std::string& name) {
    return parse_count(value_of(environment, name)).value_or(0);
}

// Sets the size, and returns the ranks that share the host.
std::vector<int> find_neighbours(RankIdentity& identity, const std::string& runs, const Environment& environment) {
    std::vector<int> hosts, neighbours;
    for (const std::vector<int>& run : decode_numbers(runs, 3)) {
        for (int host = run[0]; host < run[0] + run[1]; ++host) hosts.insert(hosts.end(), run[2], host);
    }
    if (hosts.empty()) {
        identity.size = count_in(environment, "SLURM_STEP_NUM_TASKS");
        for (const std::vector<int>& task : decode_numbers(value_of(environment, "SLURM_GTIDS"), 1))
            neighbours.push_back(task[0]);
        std::ranges::sort(neighbours);
        return neighbours;
    }
    identity.size = static_cast<int>(hosts.size());
    for (int rank = 0; rank < identity.size && identity.rank < identity.size; ++rank) {
        if (hosts[rank] == hosts[identity.rank]) neighbours.push_back(rank);
    }
    return neighbours;
}

void read_place(RankPlan& plan, const std::string& runs, const std::string& rank_slots,
                const Environment& environment) {
    RankIdentity& identity = plan.identity;
    const auto own_rank = parse_count(value_of(environment, value_of(environment, rank_in_variable)));
    const auto parts = decode_numbers(value_of(environment, parts_variable), 2);
    if (!own_rank || parts.empty()) throw no_plan();
    identity.rank = *own_rank;
    const std::vector<int> neighbours = find_neighbours(identity, runs, environment);
    identity.local_rank = static_cast<int>(std::ranges::find(neighbours, identity.rank) - neighbours.begin());
    identity.local_size = static_cast<int>(neighbours.size());
    if (identity.local_rank == identity.local_size) throw no_plan();

    const auto part_of = [&](int rank) {
        int part = 0;
        for (; part + 1 < std::ssize(parts) && rank >= parts[part][0]; ++part) rank -= parts[part][0];
        return part;
    };
    plan.part = part_of(identity.rank);
    const std::vector<std::string> slots = split_list(rank_slots, '/');
    for (const int rank : neighbours)
        plan.demands.push_back({parts[part_of(rank)][1], rank < std::ssize(slots) ? slots[rank] : ""});
    plan.reads_input = identity.rank == 0 && !environment.contains(input_variable);
    plan.job = value_of(environment, job_variable);
    const std::string task = value_of(environment, task_variable);
    plan.task = task == "survey" ? StarterTask::survey : task == "map" ? StarterTask::map : StarterTask::run;
}

// prterun ends the name of its third job with "@3", and orterun's names are numbers with 3 in their low half. Only
// orterun says more than the rank.
RankIdentity spawned_identity(const Environment& environment) {
    const std::string name = value_of(environment, "PMIX_NAMESPACE");
    return {.job = static_cast<int>(std::strtoul(name.c_str() + (name.rfind('@') + 1), nullptr, 10) & 0xffff),
            .rank = count_in(environment, "PMIX_RANK"),
            .size = count_in(environment, "OMPI_COMM_WORLD_SIZE"),
            .local_rank = count_in(environment, "OMPI_COMM_WORLD_LOCAL_RANK"),
            .local_size = count_in(environment, "OMPI_COMM_WORLD_LOCAL_SIZE")};
}

} // namespace

void plan_starters(Options& options, const std::string& rank_variable, StarterTask task, int usual_threads) {
    std::vector<std::string> parts;
    for (Application& application : options.applications) {
        parts.push_back(format("%d:%d", application.ranks, threads_of(application, usual_threads)));
        const auto withheld = withheld_variables(application.inheritance, application.exports);
        if (!withheld.empty()) application.exports[withhold_variable] = join(withheld, ",");
        if (auto preload = application.exports.extract("LD_PRELOAD"))
            application.exports[preload_variable] = preload.mapped();
    }
    std::random_device random;
    options.for_starter = {{rank_in_variable, rank_variable},
                           {job_variable, format("%x%x", random(), random())},
                           {parts_variable, join(parts, ",")},
                           {input_variable, options.first_rank_reads_input ? "" : "none"},
                           {task_variable, task == StarterTask::survey ? "survey"
                                           : task == StarterTask::map  ? "map"
                                                                       : ""},
                           {starter_output_variable, options.output.encode()}};
    std::erase_if(options.for_starter, [](const auto& entry) { return entry.second.empty(); });
    set_in_pieces(options.for_starter, hosts_variable, encode_hosts(options));
    set_in_pieces(options.for_starter, slots_variable, join(options.rank_slots, "/"));
}

RankPlan RankPlan::take_from(Environment& environment) {
    RankPlan plan;
    plan.output = OutputOptions::decode(value_of(environment, starter_output_variable));
    const std::string runs = take_pieces(environment, hosts_variable), slots = take_pieces(environment, slots_variable);
    if (environment.contains(parent_port_variable)) {
        plan.identity = spawned_identity(environment); // the launcher may have passed on the first job's plan
    } else {
        read_place(plan, runs, slots, environment);
        for (const std::string& name : split_list(value_of(environment, withhold_variable))) environment.erase(name);
        if (environment.contains(preload_variable)) environment["LD_PRELOAD"] = environment[preload_variable];
    }
    for (const char* name : {rank_in_variable, job_variable, parts_variable, input_variable, withhold_variable,
                             preload_variable, task_variable})
        environment.erase(name);
    return plan;
}

} // namespace shunt::launch
