// libfabric itself: loading it, and owners for its objects.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "framework/util/status.hpp"

namespace shunt::btl::ofi {

// The few functions that libfabric exports. All the others are inline, and call through its objects.
struct Library {
    decltype(&fi_version) version;
    decltype(&fi_getinfo) getinfo;
    decltype(&fi_dupinfo) dupinfo;
    decltype(&fi_freeinfo) freeinfo;
    decltype(&fi_fabric) fabric;
    decltype(&fi_strerror) strerror;
};

// The first call loads it, which can take a fifth of a second. Throws Error.
const Library& library();

// "cannot ACTION: CAUSE", for a negative result.
std::string failure_text(const char* action, long result);

struct FreeInfo {
    void operator()(fi_info* info) const { library().freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

struct CloseObject {
    void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using Owned = std::unique_ptr<Object, CloseObject>;

// One device, as one provider drives it.
class Domain {
public:
    // Throws Error.
    Domain(fi_info& info, std::size_t expected_peers, bool wants_descriptors, int epoll);

    const fi_info& info() const { return info_; }
    bool has_mode(int mr_mode) const { return (info_.domain_attr->mr_mode & mr_mode) != 0; }

private:
    friend class RdmEndpoint;

    fi_info& info_;
    std::size_t expected_peers_;
    bool wants_descriptors_;
    int epoll_;
    std::uint64_t next_key_;
    Owned<fid_fabric> fabric_;
    Owned<fid_domain> domain_;
};

// A reliable-datagram endpoint, with an address vector and a completion queue of its own.
class RdmEndpoint {
public:
    struct Failure {
        void* context; // null if no operation of ours is to blame
        std::string text;
    };

    // Throws Error.
    explicit RdmEndpoint(Domain& domain);
    RdmEndpoint(const RdmEndpoint&) = delete;
    RdmEndpoint& operator=(const RdmEndpoint&) = delete;
    ~RdmEndpoint();

    fid_ep* get() const { return endpoint_.get(); }
    const std::string& name() const { return name_; }
    bool has_descriptor() const { return descriptor_ >= 0; }

    // FI_ADDR_NOTAVAIL if the provider rejects the name.
    fi_addr_t insert(std::string_view name);
    void remove(fi_addr_t address) { fi_av_remove(addresses_.get(), &address, 1, 0); }

    // Throws Error.
    Owned<fid_mr> register_memory(const void* data, std::size_t length, std::uint64_t access);

    // Also makes the provider's progress. Returns how many there are, or a negative error for `take_failure`.
    long read_completions(std::span<fi_cq_msg_entry> entries) {
        const long count = fi_cq_read(completions_.get(), entries.data(), entries.size());
        return count == -FI_EAGAIN ? 0 : count;
    }
    // Nothing if the queue itself has failed.
    std::optional<Failure> take_failure(long error);
    // The next failure of the provider's own packets, which names neither a peer nor an operation.
    std::optional<std::string> take_internal_failure();
    // False if there is work, so that the descriptor may not become readable.
    bool prepare_to_sleep();

    // Ends all operations, local and remote. Regions must be closed before this under FI_MR_ENDPOINT, and otherwise
    // only after it, so `close_regions` is called at the right moment.
    void shut_down(auto close_regions) {
        if (!domain_.has_mode(FI_MR_ENDPOINT)) endpoint_.reset();
        close_regions();
        endpoint_.reset();
    }

private:
    void open_completion_queue();

    Domain& domain_;
    Owned<fid_cq> completions_;
    Owned<fid_eq> events_; // only if the provider needs one
    Owned<fid_av> addresses_;
    Owned<fid_ep> endpoint_;
    int descriptor_ = -1; // the queue's, which closes it
    std::string name_;
};

std::uint64_t random_bits();

} // namespace shunt::btl::ofi
