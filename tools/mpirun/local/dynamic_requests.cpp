#include "tools/mpirun/local/dynamic_requests.hpp"

#include <atomic>
#include <string_view>

#include "runtime/job/pmix.hpp"

namespace shunt::launch {
namespace {

LauncherServices* provider = nullptr; // PMIx's callbacks take no context
std::atomic<bool> has_connected = false;

// No exception may unwind through PMIx.
template <class Work>
pmix_status_t guarded(Work work) {
    try {
        return work();
    } catch (const std::exception&) {
        return PMIX_ERR_UNREACH;
    }
}

pmix_status_t succeed(pmix_op_cbfunc_t done, void* context) {
    done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
}

std::optional<std::string> after_prefix(std::string_view key, std::string_view prefix) {
    return key.starts_with(prefix) ? std::optional(std::string(key.substr(prefix.size()))) : std::nullopt;
}

std::vector<std::string> strings_of(char** list) {
    std::vector<std::string> strings;
    for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
    return strings;
}

// The rank names the job, and the reply does not: the rank's PMIx would keep a record of every job that it was told of.
pmix_status_t spawn(const pmix_proc_t* /*parent*/, const pmix_info_t* directives, std::size_t directive_count,
                    const pmix_app_t* applications, std::size_t count, pmix_spawn_cbfunc_t done, void* context) {
    const pmix_value_t* job = find_value({directives, directive_count}, PMIX_NSPACE, PMIX_STRING);
    const pmix_value_t* universe = find_value({directives, directive_count}, PMIX_UNIV_SIZE, PMIX_UINT32);
    if (!job || !universe) return PMIX_ERR_NOT_SUPPORTED;
    // PMIx 4.2 frees a request twice if this call fails, so a failure goes to the callback.
    const pmix_status_t status = guarded([&] {
        SpawnRequest request{job->data.string, static_cast<int>(universe->data.uint32), {}};
        for (const pmix_app_t& part : std::span(applications, count)) {
            const pmix_value_t* hosts = find_value({part.info, part.ninfo}, PMIX_HOST, PMIX_STRING);
            request.programs.push_back({strings_of(part.argv), part.maxprocs, part.cwd, hosts ? hosts->data.string : "",
                                        strings_of(part.env)});
        }
        provider->spawn(request);
        return PMIX_SUCCESS;
    });
    done(status, nullptr, context);
    return PMIX_SUCCESS;
}

pmix_status_t control_job(const pmix_proc_t* /*asker*/, const pmix_proc_t* targets, std::size_t target_count,
                          const pmix_info_t* directives, std::size_t count, pmix_info_cbfunc_t done, void* context) {
    if (target_count != 1 || !find_value({directives, count}, PMIX_JOB_CTRL_KILL, PMIX_BOOL))
        return PMIX_ERR_NOT_SUPPORTED;
    return guarded([&] {
        provider->stop_watching(targets->nspace, false);
        done(PMIX_SUCCESS, nullptr, 0, context, nullptr, nullptr);
        return PMIX_SUCCESS;
    });
}

pmix_status_t look_up(const pmix_proc_t* asker, char** keys, const pmix_info_t* /*info*/, std::size_t /*count*/,
                      pmix_lookup_cbfunc_t done, void* context) {
    if (keys == nullptr || keys[0] == nullptr) return PMIX_ERR_BAD_PARAM;
    return guarded([&] {
        std::optional<std::string> value;
        if (const auto service = after_prefix(keys[0], service_key_prefix)) value = provider->look_up(*service);
        if (const auto job = after_prefix(keys[0], spawn_failure_key_prefix)) value = provider->why_spawn_failed(*job);
        if (!value) return PMIX_ERR_NOT_FOUND;
        pmix_pdata_t entry{.proc = *asker, .value = {.type = PMIX_STRING, .data = {.string = value->data()}}};
        PMIX_LOAD_KEY(entry.key, keys[0]);
        done(PMIX_SUCCESS, &entry, 1, context);
        return PMIX_SUCCESS;
    });
}

pmix_status_t unpublish(const pmix_proc_t* /*asker*/, char** keys, const pmix_info_t* /*info*/, std::size_t /*count*/,
                        pmix_op_cbfunc_t done, void* context) {
    if (keys == nullptr || keys[0] == nullptr) return PMIX_ERR_NOT_SUPPORTED;
    return guarded([&] {
        const auto service = after_prefix(keys[0], service_key_prefix);
        return service && provider->unpublish(*service) ? succeed(done, context) : PMIX_ERR_NOT_FOUND;
    });
}

} // namespace

void serve_dynamic_requests(pmix_server_module_t& module, LauncherServices& services) {
    provider = &services;
    module.spawn = spawn;
    module.job_control = control_job;
    module.lookup = look_up;
    module.unpublish = unpublish;
}

pmix_status_t serve_publication(std::span<const pmix_info_t> info, pmix_op_cbfunc_t done, void* context) {
    if (info.empty() || info[0].value.type != PMIX_STRING || info[0].value.data.string == nullptr)
        return PMIX_ERR_NOT_SUPPORTED;
    return guarded([&] {
        const std::string_view key = info[0].key;
        const std::string value = info[0].value.data.string;
        if (const auto service = after_prefix(key, service_key_prefix))
            return provider->publish(*service, value) ? succeed(done, context) : PMIX_ERR_DUPLICATE_KEY;
        if (key != connected_key && key != disconnected_key) return PMIX_ERR_NOT_SUPPORTED;
        provider->note_connection(value, key == connected_key);
        has_connected = true;
        return succeed(done, context);
    });
}

bool a_rank_has_connected() {
    return has_connected;
}

} // namespace shunt::launch
