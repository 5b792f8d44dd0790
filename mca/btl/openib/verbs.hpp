// Owners for the objects of libibverbs, and the exception for its failures.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "framework/util/text.hpp"

namespace shunt::openib {

// Never leaves the plugin: it ends as the failure of an endpoint, or as a reason to do without a port.
class VerbsError : public std::runtime_error {
public:
    VerbsError(const std::string& action, int error)
        : std::runtime_error("cannot " + action + ": " + error_text(error)), error_(error) {}

    int number() const { return error_; }
    // The kernel's answers when the memlock limit is too low, or is zero.
    bool is_about_memory() const { return error_ == ENOMEM || error_ == EPERM; }

private:
    int error_;
};

// For a verb that returns null and sets errno.
template <class T>
T* created(T* object, const char* action) {
    if (const int error = errno; !object) throw VerbsError(action, error);
    return object;
}

// For a verb that returns an errno value.
inline void check(int error, const char* action) {
    if (error != 0) throw VerbsError(action, error);
}

// For the result of a verb that destroys. With EIO the driver has let go of the device, and took the object back first.
inline bool is_gone(int error) {
    return error == 0 || error == EIO;
}

// Once the device is gone the kernel has taken the object back itself, and these free only the library's part.
struct Release {
    void operator()(ibv_device** list) const { ibv_free_device_list(list); }
    void operator()(ibv_context* context) const { ibv_close_device(context); }
    void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
    void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
    void operator()(ibv_srq* queue) const { ibv_destroy_srq(queue); }
    void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
    void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
    void operator()(ibv_ah* route) const { ibv_destroy_ah(route); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

inline ibv_sge gather(const void* data, std::size_t length, std::uint32_t key) {
    return {reinterpret_cast<std::uintptr_t>(data), static_cast<std::uint32_t>(length), key};
}

} // namespace shunt::openib
