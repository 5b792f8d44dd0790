#include "runtime/job/pmi/pmi_services.hpp"

#include <cinttypes>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/process_table.hpp"
#include "runtime/job/singleton.hpp"

namespace shunt::pmi {
namespace {

// A service's name may be long, and may have any character.
std::string key_of_service(const std::string& service) {
    return format("shunt.service.%016" PRIx64, job_id(service));
}

class Services final : public LauncherServices {
public:
    Services(ClientThread& thread, const std::string& job) : thread_(thread), local_(make_services_on_demand(job)) {}

    bool reaches_other_hosts() const override { return false; }
    std::string spawn(const SpawnRequest& request) override { return local_->spawn(request); }
    std::optional<std::string> why_spawn_failed(const std::string& job) override {
        return local_->why_spawn_failed(job);
    }
    void stop_watching(const std::string& job, bool has_connected) override {
        local_->stop_watching(job, has_connected);
    }
    void note_connection(const std::string& job, bool is_connected) override {
        local_->note_connection(job, is_connected);
    }

    // Not every launcher refuses a second value for a key.
    bool publish(const std::string& service, const std::string& port) override {
        if (look_up(service)) return false;
        const auto put = [&](Client& client) { return client.put(Store::names, key_of_service(service), port); };
        if (thread_.ask(put).get()) return true;
        if (look_up(service)) return false;
        throw Error(Status::failed, "the launcher did not publish the name. Set mpi_name_folder to do without it");
    }

    std::optional<std::string> look_up(const std::string& service) override {
        return thread_.ask([&](Client& client) { return client.get(Store::names, key_of_service(service)); }).get();
    }

    bool unpublish(const std::string& service) override {
        if (!look_up(service)) return false;
        thread_.ask([&](Client& client) { client.unpublish(key_of_service(service)); }).get();
        return true;
    }

private:
    ClientThread& thread_;
    const std::unique_ptr<LauncherServices> local_;
};

} // namespace

std::unique_ptr<LauncherServices> make_services(ClientThread& thread, const std::string& job) {
    return std::make_unique<Services>(thread, job);
}

} // namespace shunt::pmi
