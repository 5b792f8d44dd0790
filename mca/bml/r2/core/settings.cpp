#include "mca/bml/r2/core/settings.hpp"

#include "framework/component/components.hpp"
#include "framework/parameter/parameter.hpp"
#include "framework/util/diagnostics.hpp"

namespace shunt::bml::r2 {
namespace {

const shunt_component description{1, sizeof description, "bml", "r2",
                                  "Chooses, opens and watches the lanes to each peer"};
const BuiltinComponent component{description};

const Parameter keepalive_interval{
    {"bml_r2_keepalive_interval", SHUNT_PARAMETER_SECONDS, "1",
     "How often a rank that waits for a silent peer tests the lanes to it; 0 for never"}};
const Parameter max_holdoff{{"bml_r2_max_holdoff", SHUNT_PARAMETER_SECONDS, "30",
                             "The longest that a flapping lane is kept out of use while another lane works"}};
const Parameter dead_peer_timeout{
    {"bml_r2_dead_peer_timeout", SHUNT_PARAMETER_SECONDS, "3",
     "How long a peer's host must refuse connections before the peer is taken for dead and the job ends"}};
const Parameter check_interval{
    {"bml_r2_check_interval", SHUNT_PARAMETER_SECONDS, "0.25",
     "How often a rank times its busy lanes to one peer, to find one that has become slow; 0 for never"}};
const Parameter idle_timeout{
    {"bml_r2_idle_timeout", SHUNT_PARAMETER_SECONDS, "30",
     "How long the network lanes to a peer must go unused before they may be closed; 0 for never"}};
const Parameter peers_kept_open{
    {"bml_r2_peers_kept_open", SHUNT_PARAMETER_INTEGER, "64",
     "Idle lanes are closed only while a rank has network lanes to more than this many peers"}};
const Parameter verbosity{{"btl_base_verbose", SHUNT_PARAMETER_INTEGER, "0",
                           "From 1, say which transports and lanes are opened, and why others are not"}};
const Parameter report_at_end{{"bml_report", SHUNT_PARAMETER_BOOLEAN, "false",
                               "At the end, print the lanes used, with their bytes, failovers and time down"}};
const Parameter event_log{{"bml_event_log", SHUNT_PARAMETER_TEXT, "",
                           "A file to which every rank appends its lane events, as JSON Lines. "
                           "%h stands for the host, %r for the rank and %j for the job"}};
const Parameter event_syslog{
    {"bml_event_syslog", SHUNT_PARAMETER_BOOLEAN, "false", "Send the lines of the event log to syslog"}};

} // namespace

Settings Settings::read() {
    return {.keepalive_interval = r2::keepalive_interval.duration(),
            .max_holdoff = r2::max_holdoff.duration(),
            .dead_peer_timeout = r2::dead_peer_timeout.duration(),
            .check_interval = r2::check_interval.duration(),
            .idle_timeout = r2::idle_timeout.duration(),
            .peers_kept_open = static_cast<std::size_t>(r2::peers_kept_open.integer()),
            .checksums = hooks::ChecksumHook::configured_policy(),
            .verbosity = r2::verbosity.integer(),
            .report_at_end = r2::report_at_end.boolean(),
            .event_log = r2::event_log.text(),
            .event_syslog = r2::event_syslog.boolean(),
            .now = monotonic_now,
            .tell_user = report,
            .tell_user_late = report_late};
}

} // namespace shunt::bml::r2
