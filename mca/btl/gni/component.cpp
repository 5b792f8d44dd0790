// The gni BTL as btl.h sees it: its parameters, and the table of operations.
#include <iterator>

#include "framework/util/text.hpp"
#include "mca/btl/adapter.hpp"
#include "mca/btl/gni/device.hpp"

namespace shunt::gni {
namespace {

using btl::small_parameter;

constexpr std::int64_t largest_payload = GNI_SMSG_MAX_SIZE - SHUNT_BTL_MAX_HEADER - sizeof(Envelope);

const shunt_parameter parameters[] = {
    {"btl_gni_exclusivity", SHUNT_PARAMETER_INTEGER, "1024",
     "Of the transports that reach a peer, only those with the highest value carry traffic; the others stand by.", 0,
     UINT32_MAX},
    {"btl_gni_eager_limit", SHUNT_PARAMETER_INTEGER, "8k",
     "The longest message, in bytes, that is sent without waiting for its receive.", 0, 1 << 30},
    {"btl_gni_max_send_size", SHUNT_PARAMETER_INTEGER, "8k",
     "The largest payload of one SMSG message, in bytes. It must be the same on every rank.", SHUNT_BTL_MIN_PAYLOAD,
     largest_payload},
    {"btl_gni_credits", SHUNT_PARAMETER_INTEGER, "16",
     "How many messages each connection's mailbox holds. It must be the same on every rank.", 2, 1024},
    {"btl_gni_fma_limit", SHUNT_PARAMETER_INTEGER, "2k",
     "The longest read, in bytes, that uses FMA. Longer ones use the RDMA engine.", 0, 1 << 20},
    {"btl_gni_local_queue_size", SHUNT_PARAMETER_INTEGER, "512",
     "How many sends and reads may be outstanding, to all peers together.", 1, 1 << 20},
    {"btl_gni_remote_queue_size", SHUNT_PARAMETER_INTEGER, "8192",
     "How many arrivals may be waiting. Past that, every mailbox is polled, and nothing is lost.", 1, 1 << 20},
    {"btl_gni_connect_timeout", SHUNT_PARAMETER_SECONDS, "4",
     "How long one attempt to look a peer up and connect to it may take."},
    {"btl_gni_launcher", SHUNT_PARAMETER_TEXT, "auto",
     "Whose job and rank numbers the name service uses: auto, alps, slurm or pmix."},
};

constexpr const char* no_nic = "this host has no Gemini or Aries NIC";
constexpr const char* no_credentials =
    "the launcher gave no credentials: start the job so that PMI_GNI_COOKIE (ALPS) or CRAY_COOKIES (Slurm) is set";

struct Btl : shunt_btl {
    Btl(const shunt_btl_host& host, gni_nic_device_t type, const Credentials& credentials);

    Device device;
    std::string device_name;
    shunt_btl_module module;
    const shunt_btl_module* module_list = &module;
};

Device& device_of(shunt_btl* base) {
    return static_cast<Btl*>(base)->device;
}

Channel* channel_of(shunt_btl_endpoint* endpoint) {
    return static_cast<Endpoint*>(endpoint)->channel();
}

std::uint32_t nic_address_of(const shunt_btl_peer& peer) {
    std::uint32_t address = unspecified_address;
    if (peer.address_length == sizeof address) std::memcpy(&address, peer.address, sizeof address);
    return address;
}

void destroy(shunt_btl* base) {
    delete static_cast<Btl*>(base);
}

// The name service supplies the rest.
std::size_t write_address(shunt_btl* base, std::uint32_t, void* address) {
    const std::uint32_t nic = device_of(base).name().address;
    std::memcpy(address, &nic, sizeof nic);
    return sizeof nic;
}

// A peer is found by its rank in this job, so one of another job cannot be.
std::uint32_t reach(shunt_btl* base, std::uint32_t, const shunt_btl_peer* peer) {
    return peer->rank < device_of(base).host().job_size && nic_address_of(*peer) != unspecified_address;
}

shunt_btl_endpoint* connect(shunt_btl* base, std::uint32_t, const shunt_btl_peer* peer, shunt_btl_lane* lane) {
    return btl::null_without_memory([=] { return &device_of(base).connect(lane, nic_address_of(*peer), peer->rank); });
}

void close(shunt_btl_endpoint* base) {
    auto& endpoint = *static_cast<Endpoint*>(base);
    endpoint.device().close(endpoint);
}

shunt_btl_result send(shunt_btl_endpoint* endpoint, const void* header, std::size_t header_length, const void* payload,
                      std::size_t length, void*) {
    Channel* channel = channel_of(endpoint);
    return channel ? channel->send(header, header_length, payload, length) : SHUNT_BTL_AGAIN;
}

shunt_btl_result expose(shunt_btl_endpoint* endpoint, const void* data, std::size_t length, shunt_btl_key* key,
                        void** exposure) {
    Channel* channel = channel_of(endpoint);
    return channel ? channel->expose(data, length, *key, *exposure) : SHUNT_BTL_DECLINED;
}

void withdraw(shunt_btl_endpoint* endpoint, void* exposure) {
    channel_of(endpoint)->withdraw(*static_cast<Exposure*>(exposure));
}

shunt_btl_result read(shunt_btl_endpoint* endpoint, void* destination, std::size_t length, const shunt_btl_key* key,
                      std::uint64_t offset, void* token) {
    Channel* channel = channel_of(endpoint);
    return channel ? channel->read(destination, length, *key, offset, token) : SHUNT_BTL_AGAIN;
}

int progress(shunt_btl* base) {
    return device_of(base).progress();
}

int tick(shunt_btl* base, std::int64_t) {
    return device_of(base).tick();
}

int prepare_to_sleep(shunt_btl* base) {
    return device_of(base).prepare_to_sleep();
}

template <auto operation>
constexpr auto entry_point() {
    return btl::entry_point<Btl>([](auto... arguments) { return operation(arguments...); });
}

const shunt_btl operations{
    .size = sizeof(shunt_btl),
    .flags = SHUNT_BTL_CHECKS_DATA,
    .module_count = 1,
    .wait_fd = -1,
    .destroy = entry_point<destroy>(),
    .address = entry_point<write_address>(),
    .reach = entry_point<reach>(),
    .connect = entry_point<connect>(),
    .close = entry_point<close>(),
    .send = entry_point<send>(),
    .progress = entry_point<progress>(),
    .tick = entry_point<tick>(),
    .prepare_to_sleep = entry_point<prepare_to_sleep>(),
    .expose = entry_point<expose>(),
    .withdraw = entry_point<withdraw>(),
    .read = entry_point<read>(),
};

Settings read_settings(const shunt_btl_host& host) {
    const Nanos connect_timeout = host.parameter_number(&host, "btl_gni_connect_timeout");
    if (connect_timeout == 0) throw Error(Status::bad_input, "btl_gni_connect_timeout must be more than 0 seconds");
    return {.max_payload = small_parameter(host, "btl_gni_max_send_size"),
            .credits = small_parameter(host, "btl_gni_credits"),
            .fma_limit = small_parameter(host, "btl_gni_fma_limit"),
            .local_queue_size = small_parameter(host, "btl_gni_local_queue_size"),
            .remote_queue_size = small_parameter(host, "btl_gni_remote_queue_size"),
            .connect_timeout = std::min(connect_timeout, never / 2)};
}

Placement placement_of(const shunt_btl_host& host) {
    return find_placement(host.parameter_text(&host, "btl_gni_launcher"),
                          {host.job ? host.job : "", host.rank, host.local_rank});
}

Btl::Btl(const shunt_btl_host& host, gni_nic_device_t type, const Credentials& credentials)
    : shunt_btl(operations),
      device(host, read_settings(host), credentials, placement_of(host)),
      device_name(format("%s%u", type == GNI_DEVICE_GEMINI ? "gemini" : "aries", credentials.device)),
      module{.device = device_name.c_str(),
             .exclusivity = small_parameter(host, "btl_gni_exclusivity"),
             .preference = type == GNI_DEVICE_GEMINI ? 40000U : 80000U, // roughly its Mbit/s
             .max_payload = device.settings().max_payload,
             .eager_limit = small_parameter(host, "btl_gni_eager_limit")} {
    modules = &module_list;
    // uGNI grants a size or fails. The cookie is the job's secret, and stays out of reports.
    const Settings& granted = device.settings();
    btl::describe(host, device_name, "NIC address", format("%#x", device.name().address));
    for (const auto& [name, value] : {std::pair("mailbox credits", granted.credits),
                                      {"longest FMA read", granted.fma_limit},
                                      {"local queue size", granted.local_queue_size},
                                      {"remote queue size", granted.remote_queue_size}})
        btl::describe(host, device_name, name, std::to_string(value));
}

shunt_btl* open(const shunt_btl_host* host, shunt_btl_refusal* refusal) {
    return btl::open_or_refuse(*refusal, [=] {
        gni_nic_device_t type{};
        if (GNI_GetDeviceType(&type) != GNI_RC_SUCCESS) throw Error(Status::failed, no_nic);
        const std::optional<Credentials> credentials = find_credentials();
        if (!credentials) throw Error(Status::failed, no_credentials);
        return new Btl(*host, type, *credentials);
    });
}

// Credentials come with a job, so shunt_info does not ask for them.
const char* unavailable() {
    gni_nic_device_t type{};
    return GNI_GetDeviceType(&type) == GNI_RC_SUCCESS ? nullptr : no_nic;
}

const shunt_btl_component component{
    {SHUNT_BTL_VERSION, sizeof(shunt_btl_component), "btl", "gni", "Cray's Gemini and Aries networks, through uGNI",
     parameters, std::size(parameters), unavailable},
    open};

} // namespace
} // namespace shunt::gni

const shunt_component* shunt_component_v1() {
    return &shunt::gni::component.base;
}
