#pragma once

#include <string>
#include <string_view>

#include "framework/util/clock.hpp"
#include "mca/bml/hooks/checksum.hpp"

namespace shunt::bml::r2 {

struct Settings {
    // From the MCA parameters.
    static Settings read();

    Nanos keepalive_interval;
    Nanos max_holdoff;
    Nanos dead_peer_timeout;
    Nanos check_interval = 250 * millisecond;
    Nanos idle_timeout = 30 * second;
    std::size_t peers_kept_open = 64;
    hooks::ChecksumHook::Policy checksums = hooks::ChecksumHook::Policy::unless_btl_checks;
    std::int64_t verbosity;
    bool report_at_end;
    std::string event_log;
    bool event_syslog = false;

    // The simulator replaces these.
    Nanos (*now)();
    void (*tell_user)(std::string_view line); // the event log calls it from a thread of its own
    void (*tell_user_late)(std::string_view line, Nanos ago);
};

} // namespace shunt::bml::r2
