#include "runtime/job/pmi/meeting.hpp"

#include <cinttypes>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/process_table.hpp"

namespace shunt::pmi {
namespace {

constexpr Nanos time_between_looks = 100 * millisecond;

void require(bool is_done) {
    if (!is_done) throw Error(Status::failed, "the launcher does not let the ranks tell each other their hosts");
}

std::string required_value(Client& client, const std::string& key) {
    const std::optional<std::string> value = client.get(Store::values, key);
    require(value.has_value());
    return value.value_or("");
}

std::vector<std::string> read_hosts(Client& client, const std::optional<ProcessMapping>& known) {
    std::vector<std::string> of_ranks(client.size()), by_number(client.size());
    for (int rank = 0; rank < client.size(); ++rank) {
        std::string& host = by_number[known ? known->locate(rank).host : rank];
        if (host.empty()) host = required_value(client, key_for(client, "host", rank));
        of_ranks[rank] = host;
    }
    return of_ranks;
}

// Intel's Hydra ends the job if it is asked for a name after all the ranks of some host have exited. An unknown server
// might have no name service at all.
bool can_tell_of_absence(const Client& client) {
    return client.server() == Server::hydra || client.server() == Server::slurm;
}

struct PartialBarrier {
    ClientThread& thread;
    std::string subject;
    int leader;
    std::vector<int> awaited;
    std::function<void(bool)> done;

    bool arrive(Client& client) const { return client.put(Store::names, key_for(client, subject, client.rank()), ""); }

    void operator()(Client& client) {
        while (!awaited.empty() && client.get(Store::names, key_for(client, subject, awaited.back())))
            awaited.pop_back();
        if (!awaited.empty()) return thread.post(*this, time_between_looks);
        done(client.rank() != leader || arrive(client));
    }
};

} // namespace

std::string key_for(const Client& client, const std::string& subject, int rank) {
    return format("shunt.%016" PRIx64 ".%s.%d", job_id(client.job()), subject.c_str(), rank);
}

// One rank reads the names, since if each did the cost would grow with the square of the job.
ProcessMapping gather_mapping(Client& client, const std::string& own_host, const std::optional<ProcessMapping>& known) {
    const int rank = client.rank();
    if (!known || known->count_on_host(known->locate(rank).host, rank) == 0)
        require(client.put(Store::values, key_for(client, "host", rank), own_host));
    require(client.barrier());
    const std::string key = key_for(client, "mapping", 0);
    if (rank == 0) require(client.put(Store::values, key, ProcessMapping::describe(read_hosts(client, known))));
    require(client.barrier());
    std::optional<ProcessMapping> mapping = ProcessMapping::parse(required_value(client, key), client.size());
    if (!mapping) throw Error(Status::failed, "the launcher has damaged the list of the ranks' hosts");
    return std::move(*mapping);
}

bool declare_absence(Client& client) {
    if (!can_tell_of_absence(client)) return false;
    client.put(Store::names, key_for(client, "absent", client.rank()), "");
    client.put(Store::names, key_for(client, "any-absent", 0), std::to_string(client.rank()));
    return client.get(Store::names, key_for(client, "waiting", 0)).has_value();
}

// One process serves all names, so only three ranks do this. It is enough unless all three are absent.
std::optional<int> declare_wait_for_all(Client& client) {
    if (!can_tell_of_absence(client) || (client.rank() > 1 && client.rank() != client.size() - 1)) return std::nullopt;
    client.put(Store::names, key_for(client, "waiting", 0), "");
    return parse_count(client.get(Store::names, key_for(client, "any-absent", 0)).value_or(""));
}

bool is_absent(Client& client, int rank) {
    return client.get(Store::names, key_for(client, "absent", rank)).has_value();
}

void start_partial_barrier(ClientThread& thread, std::vector<int> ranks, int occasion, std::function<void(bool)> done) {
    std::string list = std::to_string(occasion);
    for (const int rank : ranks) list += ' ' + std::to_string(rank);
    const int leader = ranks.front();
    ranks.erase(ranks.begin());
    PartialBarrier barrier{thread, format("%016" PRIx64, job_id(list)), leader, std::move(ranks), std::move(done)};
    thread.post([barrier](Client& client) mutable {
        if (client.rank() != barrier.leader) {
            if (!barrier.arrive(client)) return barrier.done(false);
            barrier.awaited = {barrier.leader};
        }
        barrier(client);
    });
}

} // namespace shunt::pmi
