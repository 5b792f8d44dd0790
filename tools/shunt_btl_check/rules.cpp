#include "tools/shunt_btl_check/rules.hpp"

#include <unistd.h>

#include <cstdarg>
#include <cstdio>

namespace shunt::btl_check {
namespace {

constexpr RuleText texts[] = {
    {"description",
     "An open BTL has its size, all required operations, and modules that never change, each with a device name and "
     "a max_payload of at least SHUNT_BTL_MIN_PAYLOAD. It sets only the flags that btl.h defines, "
     "and reads only declared parameters. A refusal has a reason."},
    {"address",
     "An address has at most SHUNT_BTL_MAX_ADDRESS bytes. `reach` checks a peer's address_length before use, and "
     "opens nothing."},
    {"connection",
     "`connect` ends in one `connected`, before any `received`, or within a few seconds in `failed`. The peer gets "
     "one `accepted`, and can send at once. Any number of connections may exist, in both directions."},
    {"delivery", "Fragments arrive whole, once and in order on each connection, until the connection fails."},
    {"never-block", "No call blocks: `send` and `read` return SHUNT_BTL_AGAIN when there is no room."},
    {"busy-peer", "A peer that reads nothing for a while is not a dead link, and loses nothing."},
    {"buffers",
     "After `send` returns, the header is the host's again; so is the payload, unless the result is PENDING, which "
     "needs a token and is followed by one `completed`. The BTL never writes to either. After `reserve` returns DONE "
     "with an address, `send` takes that payload at once."},
    {"place",
     "`place` is asked at most once for a fragment, after all earlier ones were received. The BTL writes only the "
     "payload there, and passes that address to `received`."},
    {"upcalls",
     "Upcalls come only from inside `progress` and `tick`, on the caller's thread, and name a real lane. A BTL that "
     "sets "
     "SHUNT_BTL_CHECKS_DATA does not copy them out of the host's table during `open`."},
    {"close",
     "After `close` the BTL touches none of the host's buffers, and says no more of that endpoint. The same holds "
     "after `begin_close` returns DONE, or after the one `closed` that soon follows PENDING."},
    {"failure",
     "An endpoint that is of no more use gets one `failed`, with a detail, and one that works gets none. REFUSED "
     "means that the peer's process is gone, and CORRUPT that a checksum was wrong."},
    {"wake-up",
     "After `prepare_to_sleep`, wait_fd is readable when there is a connection, a fragment, a completion, a failure, "
     "or room after AGAIN. `progress` returns 0 if, and only if, nothing happened."},
    {"remote-read",
     "`expose`, `withdraw` and `read` come all three or not at all. `read` copies exactly the bytes asked for, at any "
     "alignment."},
    {"health",
     "`health` returns DONE or DECLINED, and leaves `size` alone. Its totals never fall, nothing is waiting once all "
     "has "
     "arrived, and a peer that reads nothing does not make the link silent."},
    {"no-globals", "State lives in the BTL's objects: a process may open it several times, and from any thread."},
    {"leaks", "`close` and `destroy` give back every descriptor, thread and byte."},
};
static_assert(std::size(texts) == static_cast<std::size_t>(Rule::leaks) + 1);

Record* shared = nullptr;
int own_rank = 0;

// A skip gives way to a worse verdict.
bool claim(Record::Verdict verdict) {
    for (auto earlier : {Record::Verdict::none, Record::Verdict::skipped}) {
        if (earlier != verdict && shared->verdict.compare_exchange_strong(earlier, verdict)) return true;
    }
    return false;
}

// The process that lost the race to give a verdict waits to be ended, lest the winner be cut off in mid-sentence.
[[noreturn]] void end(bool gave_verdict) {
    if (gave_verdict) _exit(0);
    for (;;) pause();
}

} // namespace

std::span<const RuleText> rule_texts() {
    return texts;
}

void report_to(Record& record, int rank) {
    shared = &record;
    own_rank = rank;
}

Record& record() {
    return *shared;
}

Record::Process& this_process() {
    return shared->processes[own_rank];
}

void broken(Rule rule, const char* pattern, ...) {
    if (!claim(Record::Verdict::broken)) end(false);
    shared->rule = rule;
    const int prefix = std::snprintf(shared->text, sizeof shared->text, "on rank %d, ", own_rank);
    va_list arguments;
    va_start(arguments, pattern);
    std::vsnprintf(shared->text + prefix, sizeof shared->text - prefix, pattern, arguments);
    va_end(arguments);
    end(true);
}

void refused(const char* reason) {
    if (!claim(Record::Verdict::refused)) end(false);
    std::snprintf(shared->text, sizeof shared->text, "%s", reason);
    end(true);
}

void skipped(const char* reason) {
    if (claim(Record::Verdict::skipped)) std::snprintf(shared->text, sizeof shared->text, "%s", reason);
}

} // namespace shunt::btl_check
