#include "runtime/job/pmix_services.hpp"

#include <deque>
#include <future>

#include "framework/util/installation.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/launch_parameters.hpp"
#include "runtime/job/pmix.hpp"
#include "runtime/job/spawn_guard.hpp"
#include "runtime/job/starter.hpp"

namespace shunt {
namespace {

// Owns what a pmix_app_t points to.
class Application {
public:
    explicit Application(Program program) : program_(std::move(program)) {
        // Besides being the guard, it redirects a program that was built for another MPI. Shunt's mpirun does both
        // itself.
        if (pmix_launcher() != PmixLauncher::shunt)
            program_.command.insert(program_.command.begin(), {installed_program("shunt_run"), guard_option});
        if (std::getenv(starter_output_variable) != nullptr)
            program_.command.insert(program_.command.begin(), {installed_program("mpirun"), starter_option});
        arguments_ = pointers_to(program_.command);
        environment_ = pointers_to(program_.environment);
        if (!program_.hosts.empty()) details_.add(PMIX_HOST, program_.hosts);
    }

    pmix_app_t describe() {
        return {.cmd = arguments_[0],
                .argv = arguments_.data(),
                .env = environment_.data(),
                .cwd = program_.folder.data(),
                .maxprocs = program_.processes,
                .info = details_.data(),
                .ninfo = details_.size()};
    }

private:
    Program program_;
    std::vector<char*> arguments_, environment_;
    PmixInfo details_;
};

std::string key_of_service(const std::string& service) {
    std::string key = service_key_prefix + service;
    if (key.size() <= PMIX_MAX_KEYLEN) return key;
    throw Error(Status::bad_input, format("the service's name has %zu characters, and may have %zu", service.size(),
                                          PMIX_MAX_KEYLEN - (key.size() - service.size())));
}

void require_service(pmix_status_t status, const char* what_failed) {
    const bool is_missing = status == PMIX_ERR_NOT_SUPPORTED;
    require_pmix(status, what_failed + std::string(is_missing ? ". Use Shunt's mpirun, prterun or orterun" : ""));
}

// The blocking PMIx_Lookup of PMIx 4.2 leaks its keys.
std::optional<std::string> look_up_key(std::string key) {
    using Answer = std::promise<std::pair<pmix_status_t, std::optional<std::string>>>;
    const auto answer = [](pmix_status_t status, pmix_pdata_t* entries, std::size_t count, void* context) {
        const bool has_text = count != 0 && entries->value.type == PMIX_STRING && entries->value.data.string != nullptr;
        const std::unique_ptr<Answer> promise(static_cast<Answer*>(context));
        promise->set_value({status, has_text ? std::optional<std::string>(entries->value.data.string) : std::nullopt});
    };
    auto* promise = new Answer;
    auto future = promise->get_future();
    char* keys[] = {key.data(), nullptr};
    if (const pmix_status_t refusal = PMIx_Lookup_nb(keys, nullptr, 0, answer, promise); refusal != PMIX_SUCCESS)
        answer(refusal, nullptr, 0, promise);
    const auto [status, found] = future.get();
    if (status != PMIX_ERR_NOT_FOUND) require_service(status, "the launcher has no name service that works");
    return found;
}

class PmixServices final : public LauncherServices {
public:
    bool reaches_other_hosts() const override { return !is_own_launcher_; }

    std::string spawn(const SpawnRequest& request) override {
        std::deque<Application> applications;
        std::vector<pmix_app_t> described;
        described.reserve(request.programs.size());
        for (const Program& program : request.programs)
            described.push_back(applications.emplace_back(program).describe());

        PmixInfo directives;
        if (is_own_launcher_) {
            const auto universe = static_cast<std::uint32_t>(request.universe_size);
            directives.add(PMIX_NSPACE, request.job);
            directives.add(PMIX_UNIV_SIZE, &universe, PMIX_UINT32);
        } else {
            // As under Shunt's mpirun, processes may outnumber the slots, and must not crowd onto their parents' cores.
            directives.add(PMIX_MAPBY, std::string("slot:oversubscribe"));
            directives.add(PMIX_BINDTO, std::string("none"));
            if (launch::fault_tolerance.boolean())
                directives.add(PMIX_RUNTIME_OPTIONS, std::string("recoverable,notifyerrors"));
        }
        pmix_nspace_t job{};
        const pmix_status_t status =
            PMIx_Spawn(directives.data(), directives.size(), described.data(), described.size(), job);
        require_service(status, "the launcher did not start the processes");
        return is_own_launcher_ ? request.job : job;
    }

    std::optional<std::string> why_spawn_failed(const std::string& job) override {
        return look_up_key(spawn_failure_key_prefix + job);
    }

    // Under another launcher the guards see to it. Asking that to kill a job that has just ended would kill every job.
    void stop_watching(const std::string& job, bool has_connected) override {
        if (has_connected || !is_own_launcher_) return;
        pmix_proc_t all;
        PMIX_LOAD_PROCID(&all, job.c_str(), PMIX_RANK_WILDCARD);
        PmixInfo directives;
        directives.add_flag(PMIX_JOB_CTRL_KILL, true);
        PMIx_Job_control(&all, 1, directives.data(), directives.size(), nullptr, nullptr);
    }

    void note_connection(const std::string& job, bool is_connected) override {
        if (!is_own_launcher_) return;
        PmixInfo notice;
        notice.add(is_connected ? connected_key : disconnected_key, job);
        require_pmix(PMIx_Publish(notice.data(), notice.size()), "cannot tell mpirun which jobs are connected");
    }

    // Not every launcher refuses a second value for a key.
    bool publish(const std::string& service, const std::string& port) override {
        if (look_up(service)) return false;
        const pmix_persistence_t persistence = PMIX_PERSIST_APP;
        PmixInfo entry;
        entry.add(key_of_service(service).c_str(), port);
        entry.add(PMIX_PERSISTENCE, &persistence, PMIX_PERSIST);
        const pmix_status_t status = PMIx_Publish(entry.data(), entry.size());
        if (status == PMIX_ERR_DUPLICATE_KEY) return false;
        require_service(status, "the launcher did not publish the name");
        return true;
    }

    std::optional<std::string> look_up(const std::string& service) override {
        return look_up_key(key_of_service(service));
    }

    // Nor does every launcher say whether there was anything to withdraw.
    bool unpublish(const std::string& service) override {
        const std::optional<std::string> port = look_up(service);
        if (!port) return false;
        std::string key = key_of_service(service);
        char* keys[] = {key.data(), nullptr};
        const pmix_status_t status = PMIx_Unpublish(keys, nullptr, 0);
        if (status == PMIX_ERR_NOT_FOUND) return false;
        require_service(status, "the launcher did not withdraw the name");
        return is_own_launcher_ || look_up(service) != port;
    }

private:
    const bool is_own_launcher_ = pmix_launcher() == PmixLauncher::shunt;
};

} // namespace

std::unique_ptr<LauncherServices> make_pmix_services() {
    return std::make_unique<PmixServices>();
}

} // namespace shunt
