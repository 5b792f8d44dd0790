#include "framework/util/diagnostics.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "framework/util/text.hpp"

namespace shunt {
namespace {

// Never destroyed: the progress thread may still report while the process exits.
std::string& prefix() {
    static auto* text = new std::string("shunt: ");
    return *text;
}

bool speaks_for_host = true;
bool shows_times = false;

// In UTC, so that the lines of different hosts can be compared.
std::string time_stamp(Nanos ago) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    const Nanos time = now.tv_sec * second + now.tv_nsec - ago;
    const time_t seconds = time / second;
    tm parts{};
    gmtime_r(&seconds, &parts);
    return format(" [%04d-%02d-%02dT%02d:%02d:%02d.%03dZ]", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,
                  parts.tm_hour, parts.tm_min, parts.tm_sec, static_cast<int>(time % second / millisecond));
}

} // namespace

void set_reporter_name(std::string name) {
    prefix() = "shunt: " + std::move(name) + ": ";
}

void report_with_times() {
    shows_times = true;
}

void report(std::string_view text) {
    report_late(text, 0);
}

void report_late(std::string_view text, Nanos ago) {
    if (!shows_times) return report_untimed(text);
    report_untimed(std::string(text).insert(std::min(text.find('\n'), text.size()), time_stamp(ago)));
}

void report_untimed(std::string_view text) {
    const std::string line = prefix().substr().append(text) + '\n';
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t written = ::write(STDERR_FILENO, rest.data(), rest.size());
        if (written < 0 && errno != EINTR) return;
        if (written > 0) rest.remove_prefix(static_cast<std::size_t>(written));
    }
}

void report_for_host(std::string_view text) {
    if (speaks_for_host) report(text);
}

void set_speaks_for_host(bool speaks) {
    speaks_for_host = speaks;
}

} // namespace shunt
