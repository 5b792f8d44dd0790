// When mpirun hands a job to a launcher other than srun, the first rank on mpirun's own host holds a socket to it.
// If that closes without a goodbye, the job has failed, whether or not the launcher ever gets to say so.
// Under Hydra, each rank holds another to the process of mpirun that watches it.
#pragma once

#include <optional>
#include <string>

#include "framework/util/control_socket.hpp"
#include "framework/util/descriptor.hpp"

namespace shunt {

// A control socket's address, as the value of an environment variable.
std::string control_address_text(const ControlSocket::Address& address);
std::optional<ControlSocket::Address> parse_control_address(const std::string& text);

// The rank's end. Destroying it is the goodbye, unless an exception is the cause.
class RankLifeline {
public:
    // Does nothing unless the variable leads to a LifelineMonitor.
    explicit RankLifeline(const char* variable);
    ~RankLifeline();

private:
    Descriptor socket_;
};

// mpirun's end.
class LifelineMonitor {
public:
    // The ranks need this variable, or the watcher's, with value().
    static constexpr char variable[] = "SHUNT_MPIRUN_LIFELINE";
    static constexpr char watcher_variable[] = "SHUNT_MPIRUN_WATCHER";
    std::string value() const;

    // Readable when has_broken() has work.
    int descriptor() const { return socket_ ? socket_.get() : control_.descriptor(); }
    // True once for each rank that has gone without a goodbye. Never waits.
    bool has_broken();
    // Whether, at the last call of that, a rank was there and had not said goodbye.
    bool is_held() const { return static_cast<bool>(socket_); }
    bool has_had_goodbye() const { return has_had_goodbye_; }

private:
    ControlSocket control_; // the rank hands its socket over through this
    Descriptor socket_;
    bool has_had_goodbye_ = false;
};

} // namespace shunt
