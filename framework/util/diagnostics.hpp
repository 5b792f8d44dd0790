// Messages to the user, on standard error.
#pragma once

#include <string>
#include <string_view>

#include "framework/util/assert.hpp"
#include "framework/util/clock.hpp"

namespace shunt {

// Who is speaking, such as "rank 3 on node7". Set once, before any other thread reports.
void set_reporter_name(std::string name);

// From now on messages carry their time. That is for ranks: a command's message answers whoever has just typed it.
void report_with_times();

// Writes "shunt: NAME: TEXT [2026-03-01T14:05:09.123Z]" in one system call, so that the lines of different ranks do not
// mix. The time ends the first line, since scripts match how a message begins.
void report(std::string_view text);
// The same, of something that happened a while ago.
void report_late(std::string_view text, Nanos ago);
// For tables and listings, which tell of no event.
void report_untimed(std::string_view text);

// For what every rank of a host would say alike: only the host's speaker does. A process is one until told otherwise.
void report_for_host(std::string_view text);
void set_speaks_for_host(bool speaks);

} // namespace shunt
