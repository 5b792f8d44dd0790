// What a port tells shunt_rails, and the log, about its device and its link.
#include <arpa/inet.h>

#include <cinttypes>
#include <cstring>

#include "mca/btl/adapter.hpp"
#include "mca/btl/openib/port.hpp"

namespace shunt::openib {
namespace {

const char* name_of(Network network) {
    constexpr const char* names[] = {"InfiniBand", "RoCE v1", "RoCE v2"};
    return names[static_cast<int>(network)];
}

std::string text_of(const Gid& gid) {
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(AF_INET6, gid.data(), text, sizeof text);
    return text;
}

std::string grant(std::uint32_t granted, std::uint32_t asked) {
    return format("%u (asked for %u)", granted, asked);
}

} // namespace

std::string Port::summarize(const Link& link) {
    return format("%s, LID %u, GID %u (%s), MTU %u, partition %#x", name_of(link.location.network), link.location.lid,
                  link.gid_index, text_of(link.location.gid).c_str(), bytes_of_mtu(link.mtu), link.partition.key);
}

void Port::describe(const char* name, const std::string& value) const {
    btl::describe(environment_.host, name_, name, value);
}

// Only a queue pair can tell what the device grants, so one is made for the purpose.
void Port::describe_device() {
    if (!btl::wants_descriptions(environment_.host)) return;
    const Settings& settings = environment_.settings;
    const ibv_device_attr& device = adapter_->limits();
    describe("driver", adapter_->driver());
    describe("firmware", std::string(device.fw_ver, strnlen(device.fw_ver, sizeof device.fw_ver)));
    describe("model",
             format("vendor %#x, part %u, revision %u", device.vendor_id, device.vendor_part_id, device.hw_ver));
    describe("role", "carries traffic while it is up");

    const SharedQueues::Sizes sizes = SharedQueues::Sizes::largest(*adapter_, environment_);
    try {
        const QueuePair pair(std::make_shared<SharedQueues>(adapter_, sizes));
        const QueuePair::Capacity asked = QueuePair::wanted(settings);
        describe("inline bytes", grant(pair.granted().inline_bytes, asked.inline_bytes));
        describe("send queue depth", grant(pair.granted().depth, asked.depth));
    } catch (const VerbsError& error) {
        describe("queue pairs", error.what() + (error.is_about_memory() ? environment_.memlock_advice() : ""));
    }
    describe("receive buffers", grant(sizes.receive_buffers, settings.receive_buffers));
    describe("send buffers", grant(sizes.send_buffers, settings.send_buffers));
    describe("completion queue depth", std::to_string(sizes.completions()));
    describe("reads in flight",
             format("serves %u, starts up to %d", adapter_->reads_served(), device.max_qp_init_rd_atom));
    const std::string why_off = environment_.registrations->why_off();
    describe("registration cache", why_off.empty() ? "on" : "off: " + why_off);
    describe("locked memory",
             format("%" PRIu64 " to %" PRIu64 " KiB of buffers; the limit is %s",
                    SharedQueues::Sizes::smallest(settings).bytes() / 1024, sizes.bytes() / 1024,
                    environment_.memlock ? format("%" PRIu64 " KiB", *environment_.memlock / 1024).c_str() : "off"));
}

void Port::describe_link(const Survey& survey) const {
    if (!btl::wants_descriptions(environment_.host)) return;
    if (!survey.link) {
        return describe("link layer",
                        survey.attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
    }
    const Link& link = *survey.link;
    describe("link layer", name_of(link.location.network));
    describe("state", "up");
    describe("rate", format("%u Mbit/s", speed_of(survey.attributes)));
    describe("MTU", std::to_string(bytes_of_mtu(link.mtu)));
    describe("GID address", format("%s (index %u)", text_of(link.location.gid).c_str(), link.gid_index));
    if (link.location.network == Network::infiniband) describe("LID address", std::to_string(link.location.lid));
    describe("partition key", format("%#x (index %u, %s member)", link.partition.key, link.partition.index,
                                     is_full_member(link.partition.key) ? "full" : "limited"));
}

} // namespace shunt::openib
