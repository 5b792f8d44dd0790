// For a BTL written in C++: fills in the contract's table of functions from the methods of two classes.
#pragma once

#include <cerrno>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>

#include "framework/util/assert.hpp"
#include "framework/util/c_callback.hpp"
#include "framework/util/status.hpp"
#include "mca/btl/btl.h"

namespace shunt::btl {

// Upcalls are made only within a call from the host. So a second call, within the first, comes from an upcall.
template <class Btl>
class CallFromHost {
public:
    CallFromHost() {
        SHUNT_ASSERT(!is_inside_call);
        if constexpr (debug_build) is_inside_call = true;
    }
    ~CallFromHost() {
        if constexpr (debug_build) is_inside_call = false;
    }
    CallFromHost(const CallFromHost&) = delete;
    CallFromHost& operator=(const CallFromHost&) = delete;

private:
    static inline thread_local bool is_inside_call = false;
};

// Makes an operation of the table from a lambda without captures. An exception from it ends the process.
template <class Btl, class Lambda>
constexpr auto entry_point(Lambda) {
    return c_callback([](auto... arguments) {
        const CallFromHost<Btl> call;
        return Lambda{}(arguments...);
    });
}

// For `open`. If `make` throws Status::bad_input the job stops, and with any other exception the BTL steps aside.
template <class Make>
shunt_btl* open_or_refuse(shunt_btl_refusal& refusal, Make make) noexcept {
    try {
        return make();
    } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        refusal.is_error = error && error->status() == Status::bad_input;
        std::snprintf(refusal.reason, sizeof refusal.reason, "%s", failure.what());
        return nullptr;
    }
}

// For `connect`, which has a way to say that memory ran out.
template <class Dial>
shunt_btl_endpoint* null_without_memory(Dial dial) {
    try {
        return dial();
    } catch (const std::bad_alloc&) {
        errno = ENOMEM;
        return nullptr;
    }
}

// `Btl` derives from this. Operations that take an endpoint go to methods of `Endpoint`, and optional ones are offered
// if the methods exist.
template <class Btl, class Endpoint>
class Adapter : public shunt_btl {
public:
    static shunt_btl* open(const shunt_btl_host* host, shunt_btl_refusal* refusal) {
        return open_or_refuse(*refusal, [=] { return new Btl(*host); });
    }

    static shunt_btl_endpoint* handle_of(Endpoint* endpoint) { return reinterpret_cast<shunt_btl_endpoint*>(endpoint); }

protected:
    Adapter() : shunt_btl{.size = sizeof(shunt_btl), .wait_fd = -1} {
        shunt_btl& table = *this;
        table.destroy = entry_point<Btl>([](shunt_btl* btl) { delete &self(btl); });
        table.address = entry_point<Btl>(
            [](shunt_btl* btl, std::uint32_t module, void* out) { return self(btl).write_address(module, out); });
        table.reach = entry_point<Btl>([](shunt_btl* btl, std::uint32_t module, const shunt_btl_peer* peer) {
            return self(btl).rate_reach(module, *peer);
        });
        table.connect = entry_point<Btl>(
            [](shunt_btl* btl, std::uint32_t module, const shunt_btl_peer* peer, shunt_btl_lane* lane) {
                return null_without_memory([=] { return handle_of(self(btl).dial(module, *peer, lane)); });
            });
        table.progress = entry_point<Btl>([](shunt_btl* btl) { return self(btl).poll(); });
        table.close = entry_point<Btl>([](shunt_btl_endpoint* handle) { end(handle).close(); });
        table.send = entry_point<Btl>(
            [](shunt_btl_endpoint* handle, auto... fragment) { return end(handle).send(fragment...); });
        if constexpr (requires(Btl & btl) { btl.run_timers(0); }) {
            table.tick =
                entry_point<Btl>([](shunt_btl* btl, std::int64_t now) -> int { return self(btl).run_timers(now); });
        }
        if constexpr (requires(Btl & btl) { btl.arm(); }) {
            table.prepare_to_sleep = entry_point<Btl>([](shunt_btl* btl) { return self(btl).arm(); });
        }
        if constexpr (requires(Endpoint & endpoint) { endpoint.withdraw(nullptr); }) offer_remote_read();
        if constexpr (requires(Endpoint & endpoint, void* payload) { endpoint.reserve(0, 0, payload); }) {
            table.reserve =
                entry_point<Btl>([](shunt_btl_endpoint* handle, std::size_t header_length, std::size_t length,
                                    void** payload) { return end(handle).reserve(header_length, length, *payload); });
        }
        if constexpr (requires(Endpoint & endpoint) { endpoint.send_stable("", 0, "", 0, nullptr); }) {
            table.send_stable = entry_point<Btl>(
                [](shunt_btl_endpoint* handle, auto... fragment) { return end(handle).send_stable(fragment...); });
        }
        if constexpr (requires(Endpoint & endpoint) { endpoint.send_more("", 0, "", 0, nullptr); }) {
            table.send_more = entry_point<Btl>(
                [](shunt_btl_endpoint* handle, auto... fragment) { return end(handle).send_more(fragment...); });
        }
        if constexpr (requires { &Endpoint::report_health; }) {
            table.health = entry_point<Btl>(
                [](shunt_btl_endpoint* handle, shunt_btl_health* out) { return end(handle).report_health(*out); });
        }
        if constexpr (requires(Endpoint & endpoint) { endpoint.begin_close(); }) {
            table.begin_close = entry_point<Btl>([](shunt_btl_endpoint* handle) { return end(handle).begin_close(); });
        }
    }

private:
    static Btl& self(shunt_btl* btl) { return *static_cast<Btl*>(btl); }
    static Endpoint& end(shunt_btl_endpoint* handle) { return *reinterpret_cast<Endpoint*>(handle); }

    void offer_remote_read() {
        expose =
            entry_point<Btl>([](shunt_btl_endpoint* handle, const void* data, std::size_t length, shunt_btl_key* key,
                                void** exposure) { return end(handle).expose(data, length, *key, *exposure); });
        withdraw = entry_point<Btl>([](shunt_btl_endpoint* handle, void* exposure) { end(handle).withdraw(exposure); });
        read = entry_point<Btl>([](shunt_btl_endpoint* handle, void* destination, std::size_t length,
                                   const shunt_btl_key* key, std::uint64_t offset,
                                   void* token) { return end(handle).read(destination, length, *key, offset, token); });
    }
};

// A parameter whose declared range fits 32 bits.
inline std::uint32_t small_parameter(const shunt_btl_host& host, const char* name) {
    return static_cast<std::uint32_t>(host.parameter_number(&host, name));
}

// Whether anybody wants the facts that describe() passes on.
inline bool wants_descriptions(const shunt_btl_host& host) {
    return SHUNT_BTL_HOST_HAS(&host, describe);
}

inline void describe(const shunt_btl_host& host, const std::string& device, const char* name,
                     const std::string& value) {
    if (wants_descriptions(host)) host.describe(&host, device.c_str(), name, value.c_str());
}

} // namespace shunt::btl
