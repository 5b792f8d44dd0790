#include "tools/mpirun/local/server.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pmix_server.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "framework/util/descriptor.hpp"
#include "framework/util/process.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/pmix.hpp"
#include "tools/mpirun/local/dynamic_requests.hpp"
#include "tools/mpirun/processes/children.hpp"

namespace shunt::launch {
namespace {

// A few ranks' data is not worth files in /tmp, and a user's own processes need no munge daemon to vouch for them.
constexpr std::pair<const char*, const char*> lean_settings[] = {{"PMIX_MCA_gds", "hash"}, {"PMIX_MCA_psec", "native"}};

// From PMIx's thread to mpirun's. PMIx's callbacks take no context.
struct Mailbox {
    std::mutex mutex;
    std::vector<Server::News> news;
    Descriptor bell{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

Mailbox& mailbox() {
    static auto* const instance = new Mailbox;
    return *instance;
}

pmix_status_t post(Server::News::Kind kind, const pmix_proc_t* process, int value, pmix_op_cbfunc_t done,
                   void* context) {
    {
        const std::lock_guard lock(mailbox().mutex);
        mailbox().news.push_back({kind, static_cast<int>(process->rank), value});
        eventfd_write(mailbox().bell.get(), 1);
    }
    if (done == nullptr) return PMIX_OPERATION_SUCCEEDED;
    done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
}

pmix_server_module_t callbacks(LauncherServices& services) {
    using Kind = Server::News::Kind;
    pmix_server_module_t module{};
    serve_dynamic_requests(module, services);
    module.client_connected = [](const pmix_proc_t* process, void*, pmix_op_cbfunc_t done, void* context) {
        return post(Kind::joined, process, 0, done, context);
    };
    module.client_finalized = [](const pmix_proc_t* process, void*, pmix_op_cbfunc_t done, void* context) {
        return post(Kind::left, process, 0, done, context);
    };
    module.abort = [](const pmix_proc_t* process, void*, int status, const char*, pmix_proc_t*, std::size_t,
                      pmix_op_cbfunc_t done,
                      void* context) { return post(Kind::aborted, process, status, done, context); };
    module.publish = [](const pmix_proc_t* process, const pmix_info_t* info, std::size_t count, pmix_op_cbfunc_t done,
                        void* context) -> pmix_status_t {
        if (count != 0 && PMIX_CHECK_KEY(info, standing_key) && info->value.type == PMIX_UINT8)
            return post(Kind::stands, process, info->value.data.uint8, done, context);
        if (count == 0 || !PMIX_CHECK_KEY(info, awaited_rank_key) || info->value.type != PMIX_PROC_RANK)
            return serve_publication({info, count}, done, context);
        const pmix_rank_t rank = info->value.data.rank;
        return post(Kind::waits, process, rank == PMIX_RANK_WILDCARD ? -1 : static_cast<int>(rank), done, context);
    };
    // Every rank is here, so a fence is over once they have all called it. Some versions of PMIx do not ask.
    module.fence_nb = [](const pmix_proc_t*, std::size_t, const pmix_info_t*, std::size_t, char*, std::size_t,
                         pmix_modex_cbfunc_t done, void* context) -> pmix_status_t {
        done(PMIX_SUCCESS, nullptr, 0, context, nullptr, nullptr);
        return PMIX_SUCCESS;
    };
    return module;
}

void add_map(PmixInfo& info, const char* key, pmix_status_t (*generate)(const char*, char**), const std::string& list) {
    char* map = nullptr;
    require_pmix(generate(list.c_str(), &map), "cannot describe the job to PMIx");
    info.add(key, map, PMIX_REGEX);
    std::free(map);
}

void add_rank(PmixInfo& job, pmix_rank_t rank, std::uint32_t application) {
    const auto local_rank = static_cast<std::uint16_t>(rank);
    PmixInfo facts;
    facts.add(PMIX_RANK, &rank, PMIX_PROC_RANK);
    facts.add(PMIX_LOCAL_RANK, &local_rank, PMIX_UINT16);
    facts.add(PMIX_NODE_RANK, &local_rank, PMIX_UINT16);
    facts.add(PMIX_APPNUM, &application, PMIX_UINT32);
    facts.add(PMIX_HOSTNAME, this_host_name());
    const pmix_data_array_t array{PMIX_INFO, facts.size(), facts.data()};
    job.add(PMIX_PROC_DATA, &array, PMIX_DATA_ARRAY);
}

// PMIx leaves Nagle's algorithm on at the server's end, so an answer that follows a notice, such as that of a death,
// would wait 40 ms for the notice's acknowledgement. Connections inherit the option from the listener.
void make_listeners_send_at_once() {
    for (const int fd : open_descriptors()) {
        int is_listener = 0;
        socklen_t length = sizeof is_listener;
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listener, &length) != 0 || is_listener == 0) continue;
        const int on = 1;
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
}

} // namespace

Server::Server(const Topology& topology, std::string job, const std::vector<int>& applications, int universe_size,
               LauncherServices& services)
    : job_(std::move(job)) {
    if (descriptor() < 0) throw Error(Status::no_resources, "cannot make an eventfd: " + error_text(errno));
    for (const auto& [name, value] : lean_settings) setenv(name, value, 1);

    // PMIx would otherwise load a topology of its own, with every device.
    static char source[] = "hwloc";
    static pmix_topology_t shared;
    shared = {source, topology.get()};
    pmix_info_t options[2] = {};
    PMIX_LOAD_KEY(options[0].key, PMIX_TOPOLOGY2);
    options[0].value.type = PMIX_TOPO;
    options[0].value.data.topo = &shared;
    static std::string host = this_host_name();
    PMIX_LOAD_KEY(options[1].key, PMIX_HOSTNAME);
    options[1].value.type = PMIX_STRING;
    options[1].value.data.string = host.data();

    static pmix_server_module_t module = callbacks(services);
    const SignalsBlocked blocked;
    require_pmix(PMIx_server_init(&module, options, std::size(options)),
                 "cannot start a PMIx server. It needs the loopback interface (ip link set lo up) and a few free "
                 "descriptors (ulimit -n)");
    make_listeners_send_at_once();
    register_job(applications, universe_size);
}

void Server::register_job(const std::vector<int>& applications, int universe_size) const {
    const auto size = static_cast<std::uint32_t>(applications.size());
    const auto universe = static_cast<std::uint32_t>(universe_size);
    std::vector<std::string> ranks;
    ranks.reserve(size);
    for (std::uint32_t rank = 0; rank < size; ++rank) ranks.push_back(std::to_string(rank));

    PmixInfo info;
    info.add(PMIX_JOBID, job_);
    info.add(PMIX_JOB_SIZE, &size, PMIX_UINT32);
    info.add(PMIX_LOCAL_SIZE, &size, PMIX_UINT32);
    info.add(PMIX_UNIV_SIZE, &universe, PMIX_UINT32);
    info.add(PMIX_MAX_PROCS, &universe, PMIX_UINT32);
    add_map(info, PMIX_NODE_MAP, PMIx_generate_regex, this_host_name());
    add_map(info, PMIX_PROC_MAP, PMIx_generate_ppn, join(ranks, ","));
    for (std::uint32_t rank = 0; rank < size; ++rank) add_rank(info, rank, applications[rank]);

    pmix_nspace_t name;
    PMIX_LOAD_NSPACE(name, job_.c_str());
    require_pmix(PMIx_server_register_nspace(name, static_cast<int>(size), info.data(), info.size(), nullptr, nullptr),
                 "cannot describe the job to PMIx");
}

void Server::admit(int rank, Environment& environment) const {
    pmix_proc_t process;
    PMIX_LOAD_PROCID(&process, job_.c_str(), rank);
    const std::string failure = format("cannot register rank %d with PMIx", rank);
    require_pmix(PMIx_server_register_client(&process, geteuid(), getegid(), nullptr, nullptr, nullptr), failure);
    char** entries = nullptr;
    require_pmix(PMIx_server_setup_fork(&process, &entries), failure);
    for (char** entry = entries; entry != nullptr && *entry != nullptr; ++entry) {
        set_entry(environment, *entry);
        std::free(*entry);
    }
    std::free(entries);
    for (const auto& [name, value] : lean_settings) environment[name] = value;
}

// If the notice is lost, the ranks find out over their lanes.
void Server::announce_death(const std::string& job, int rank) {
    pmix_proc_t process;
    PMIX_LOAD_PROCID(&process, job.c_str(), rank);
    const auto forget = [](pmix_status_t, void* context) { delete static_cast<PmixInfo*>(context); };
    auto* details = new PmixInfo;
    details->add(PMIX_EVENT_AFFECTED_PROC, &process, PMIX_PROC);
    const pmix_status_t status = PMIx_Notify_event(PMIX_ERR_PROC_ABORTED, &process, PMIX_RANGE_LOCAL, details->data(),
                                                   details->size(), forget, details);
    if (status != PMIX_SUCCESS) forget(status, details);
}

int Server::descriptor() {
    return mailbox().bell.get();
}

std::vector<Server::News> Server::take_news() {
    const std::lock_guard lock(mailbox().mutex);
    eventfd_t count = 0;
    eventfd_read(mailbox().bell.get(), &count);
    return std::exchange(mailbox().news, {});
}

} // namespace shunt::launch
