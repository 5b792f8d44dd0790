#include "mca/btl/ofi/fabric.hpp"

#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "framework/util/clock.hpp"
#include "framework/util/signals_blocked.hpp"
#include "framework/util/text.hpp"
#include "mca/btl/ofi/providers.hpp"

namespace shunt::btl::ofi {
namespace {

// The constructors of some libraries that libfabric needs take over SIGSEGV, SIGINT, SIGTERM and more.
class SignalHandlersKept {
public:
    SignalHandlersKept() {
        for (const int signal : signals) sigaction(signal, nullptr, &earlier_[signal]);
    }
    ~SignalHandlersKept() {
        for (const int signal : signals) sigaction(signal, &earlier_[signal], nullptr);
    }
    SignalHandlersKept(const SignalHandlersKept&) = delete;
    SignalHandlersKept& operator=(const SignalHandlersKept&) = delete;

private:
    static constexpr int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGINT, SIGTERM};
    std::array<struct sigaction, NSIG> earlier_{};
};

// It is never unloaded, since providers leave threads and hooks behind.
Library load() {
    // Lets fi_av_remove drop a broken connection that ofi_rxm hides, which it would otherwise keep for ever.
    setenv("FI_AV_REMOVE_CLEANUP", "1", 0);
    // With a receive queue for each connection, as it has over verbs, ofi_rxm can crash when one closes. A shared one
    // has 68 MiB of buffers by default.
    if (!std::getenv("FI_OFI_RXM_USE_SRX")) {
        setenv("FI_OFI_RXM_USE_SRX", "1", 0);
        setenv("FI_OFI_RXM_MSG_RX_SIZE", "1000", 0);
    }
    const SignalHandlersKept handlers;
    void* handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        throw Error(Status::failed, format("cannot load libfabric (%s): install the package libfabric1, or add its "
                                           "folder to LD_LIBRARY_PATH",
                                           dlerror()));
    }
    Library loaded{};
    const auto find = [=]<class Function>(Function& function, const char* name) {
        function = reinterpret_cast<Function>(dlsym(handle, name));
        if (!function) throw Error(Status::failed, format("libfabric.so.1 lacks %s: install it again", name));
    };
    find(loaded.version, "fi_version");
    find(loaded.getinfo, "fi_getinfo");
    find(loaded.dupinfo, "fi_dupinfo");
    find(loaded.freeinfo, "fi_freeinfo");
    find(loaded.fabric, "fi_fabric");
    find(loaded.strerror, "fi_strerror");
    return loaded;
}

void check(long result, const char* action) {
    if (result != 0) throw Error(Status::failed, failure_text(action, result));
}

std::string error_entry_text(int error, int providers_code) {
    std::string text = library().strerror(std::abs(error));
    if (providers_code != 0 && std::abs(providers_code) != std::abs(error))
        text += format(", provider's code %d", providers_code);
    return text;
}

// `open` is given the place for the new object.
template <class Object>
Owned<Object> create(const char* action, auto open) {
    Object* object = nullptr;
    check(open(&object), action);
    return Owned<Object>(object);
}

} // namespace

const Library& library() {
    static const Library loaded = load();
    return loaded;
}

std::string failure_text(const char* action, long result) {
    return format("cannot %s: %s", action, library().strerror(static_cast<int>(-result)));
}

std::uint64_t random_bits() {
    auto bits = static_cast<std::uint64_t>(monotonic_now());
    while (getrandom(&bits, sizeof bits, 0) < 0 && errno == EINTR) {
    }
    return bits;
}

Domain::Domain(fi_info& info, std::size_t expected_peers, bool wants_descriptors, int epoll)
    : info_(info),
      expected_peers_(expected_peers),
      wants_descriptors_(wants_descriptors),
      epoll_(epoll),
      next_key_(random_bits()) {
    const SignalsBlocked for_the_providers_threads;
    fabric_ = create<fid_fabric>("open the fabric",
                                 [&](auto out) { return library().fabric(info.fabric_attr, out, nullptr); });
    domain_ =
        create<fid_domain>("open the domain", [&](auto out) { return fi_domain(fabric_.get(), &info, out, nullptr); });
}

RdmEndpoint::RdmEndpoint(Domain& domain) : domain_(domain) {
    const SignalsBlocked for_the_providers_threads;
    fid_domain* parent = domain.domain_.get();
    open_completion_queue();
    fi_av_attr vector{.type = domain.info_.domain_attr->av_type, .count = domain.expected_peers_};
    addresses_ =
        create<fid_av>("open an address vector", [&](auto out) { return fi_av_open(parent, &vector, out, nullptr); });
    endpoint_ =
        create<fid_ep>("open an endpoint", [&](auto out) { return fi_endpoint(parent, &domain.info_, out, nullptr); });
    check(fi_ep_bind(get(), &addresses_->fid, 0), "bind an address vector");
    check(fi_ep_bind(get(), &completions_->fid, FI_TRANSMIT | FI_RECV), "bind a completion queue");
    if (provider_named(domain.info_.fabric_attr->prov_name).needs_event_queue) {
        fi_eq_attr attributes{.wait_obj = FI_WAIT_NONE};
        events_ = create<fid_eq>("open an event queue",
                                 [&](auto out) { return fi_eq_open(domain.fabric_.get(), &attributes, out, nullptr); });
        check(fi_ep_bind(get(), &events_->fid, 0), "bind an event queue");
    }
    check(fi_enable(get()), "enable an endpoint");

    std::size_t length = 256;
    name_.resize(length);
    check(fi_getname(&get()->fid, name_.data(), &length), "get an endpoint's name");
    name_.resize(length);

    int descriptor = -1;
    epoll_event event{.events = EPOLLIN};
    if (domain.wants_descriptors_ && fi_control(&completions_->fid, FI_GETWAIT, &descriptor) == 0 &&
        epoll_ctl(domain.epoll_, EPOLL_CTL_ADD, descriptor, &event) == 0) {
        descriptor_ = descriptor;
    }
}

RdmEndpoint::~RdmEndpoint() {
    if (has_descriptor()) epoll_ctl(domain_.epoll_, EPOLL_CTL_DEL, descriptor_, nullptr);
}

// Older releases of some providers have no wait object.
void RdmEndpoint::open_completion_queue() {
    const fi_info& info = domain_.info_;
    for (;;) {
        fi_cq_attr attributes{.size = std::min<std::size_t>(info.tx_attr->size + info.rx_attr->size, 8192),
                              .format = FI_CQ_FORMAT_MSG,
                              .wait_obj = domain_.wants_descriptors_ ? FI_WAIT_FD : FI_WAIT_NONE};
        fid_cq* queue = nullptr;
        const int result = fi_cq_open(domain_.domain_.get(), &attributes, &queue, nullptr);
        if (result == 0) return completions_.reset(queue);
        if (!std::exchange(domain_.wants_descriptors_, false)) check(result, "open a completion queue");
    }
}

// The provider takes the length from its own address format, so a shorter name must not be given to it.
fi_addr_t RdmEndpoint::insert(std::string_view name) {
    const bool is_text = domain_.info_.addr_format == FI_ADDR_STR;
    if (!is_text && name.size() != name_.size()) return FI_ADDR_NOTAVAIL;
    const std::string aligned(name);
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    return fi_av_insert(addresses_.get(), aligned.c_str(), 1, &address, 0, nullptr) == 1 ? address : FI_ADDR_NOTAVAIL;
}

Owned<fid_mr> RdmEndpoint::register_memory(const void* data, std::size_t length, std::uint64_t access) {
    // Without FI_MR_PROV_KEY the key is ours to choose. It must fit, and differ from those in use.
    const std::size_t key_bytes = domain_.info_.domain_attr->mr_key_size;
    const std::uint64_t mask = key_bytes == 0 || key_bytes >= 8 ? UINT64_MAX >> 1 : (1ULL << 8 * key_bytes) - 1;
    Owned<fid_mr> region = create<fid_mr>("register memory", [&](auto out) {
        int result = -FI_ENOKEY;
        for (int tries = 0; tries < 256 && result == -FI_ENOKEY; ++tries) {
            const std::uint64_t key = domain_.has_mode(FI_MR_PROV_KEY) ? 0 : domain_.next_key_++ & mask;
            result = fi_mr_reg(domain_.domain_.get(), data, length, access, 0, key, 0, out, nullptr);
        }
        return result;
    });
    if (domain_.has_mode(FI_MR_ENDPOINT)) {
        check(fi_mr_bind(region.get(), &get()->fid, 0), "bind registered memory");
        check(fi_mr_enable(region.get()), "enable registered memory");
    }
    return region;
}

std::optional<RdmEndpoint::Failure> RdmEndpoint::take_failure(long error) {
    if (error != -FI_EAVAIL) return {};
    fi_cq_err_entry entry{};
    if (fi_cq_readerr(completions_.get(), &entry, 0) != 1) return Failure{};
    return Failure{entry.op_context, error_entry_text(entry.err, entry.prov_errno)};
}

std::optional<std::string> RdmEndpoint::take_internal_failure() {
    fi_eq_err_entry entry{};
    if (!events_ || fi_eq_readerr(events_.get(), &entry, 0) <= 0) return {};
    return error_entry_text(entry.err, entry.prov_errno);
}

bool RdmEndpoint::prepare_to_sleep() {
    fid* queue = &completions_->fid;
    return !has_descriptor() || fi_trywait(domain_.fabric_.get(), &queue, 1) != -FI_EAGAIN;
}

} // namespace shunt::btl::ofi
