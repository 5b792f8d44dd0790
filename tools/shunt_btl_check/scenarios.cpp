#include "tools/shunt_btl_check/scenarios.hpp"

#include <dirent.h>

#include <cstdio>
#include <thread>

namespace shunt::btl_check {
namespace {

using Sizes = Stream::Sizes;

// The descriptors and threads of this process.
int count_resources() {
    int count = 0;
    for (const char* path : {"/proc/self/fd", "/proc/self/task"}) {
        const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path), closedir);
        while (folder && readdir(folder.get())) ++count;
    }
    return count;
}

void exchange_fragments(Side& side, Lane& lane, std::uint64_t fragments) {
    side.start_stream(lane, Sizes::mixed, true);
    side.transfer(lane, fragments, fragments);
}

// Sends until the BTL has had no room for a while. One that buffers without limit gets 64 MiB.
void fill_up(Side& side, Lane& lane) {
    const std::uint64_t limit = lane.outgoing.sizes == Sizes::tiny
                                    ? 50000
                                    : std::min<std::uint64_t>((64 << 20) / lane.outgoing.max_payload, 8192);
    for (std::uint64_t before = ~std::uint64_t{0}; lane.sent != before && lane.sent < limit;) {
        before = lane.sent;
        side.pump(lane, side.conditions().one_process ? std::min(limit, std::uint64_t{20}) : limit);
        side.progress_for(2 * millisecond);
    }
}

void explore(Side& side) {
    if (!side.first()) return;
    Host& host = side.host();
    record().module_count = std::min(host.btl().module_count, Record::max_modules);
    for (std::uint32_t i = 0; i < record().module_count; ++i) {
        ModuleFacts& facts = record().modules[i];
        std::snprintf(facts.device, sizeof facts.device, "%s", host.btl().modules[i]->device);
        const std::string own = host.address(i);
        if (own.empty()) {
            facts.reach = ModuleFacts::Reach::no_address;
        } else if (side.best_remote(i)) {
            facts.reach = ModuleFacts::Reach::other_rank;
        } else {
            const bool reaches_itself = host.reach(i, {0, 1, own.data(), own.size()}) != 0;
            facts.reach = reaches_itself ? ModuleFacts::Reach::own_rank : ModuleFacts::Reach::nothing;
        }
    }
}

// Junk goes only to `reach`. It is never given to `connect`, since it could name somebody's machine.
void junk_addresses(Side& side) {
    Host& host = side.host();
    const std::uint32_t module = side.conditions().module;
    const int resources = count_resources();
    const std::string real = side.best_remote(module)->address;
    if (host.reach(module, side.peer_at({})) != 0) broken(Rule::address, "`reach` accepted an empty address");
    for (std::size_t length = 1; length <= SHUNT_BTL_MAX_ADDRESS; ++length) {
        std::string noise(length, '\0');
        fill_noise(noise.data(), length, 1000 * length);
        for (const std::string& junk :
             {noise, std::string(length, '\0'), std::string(length, '\xff'), (real + noise).substr(0, length)}) {
            host.reach(module, side.peer_at(junk));
        }
    }
    if (count_resources() > resources) broken(Rule::address, "`reach` opened a descriptor or started a thread");
    side.barrier();
    side.progress_for(20 * millisecond);
    if (host.take_accepted()) broken(Rule::address, "the peer's `reach` made a connection");
}

void acceptor_sends_first(Side& side) {
    Lane& lane = side.connect_pair();
    side.start_stream(lane, Sizes::tiny);
    if (side.first()) side.transfer(lane, 0, 3);
    side.transfer(lane, 3, 3);
    for (std::uint64_t turn = 4; turn < 40; ++turn) side.transfer(lane, turn, turn);
    side.barrier();
    side.progress_for(20 * millisecond);
    if (side.host().take_accepted()) broken(Rule::connection, "one `connect` led to a second `accepted`");
    if (lane.received != 39) broken(Rule::delivery, "more fragments came than were sent");
}

template <bool uses_tokens, bool offers_places>
void sweep(Side& side) {
    Lane& lane = side.connect_pair();
    lane.offers_places = offers_places;
    side.start_stream(lane, Sizes::sweep, uses_tokens);
    const std::uint64_t count = lane.outgoing.sweep_length();
    side.transfer(lane, count, side.exchange_value(count));
}

// Three lanes to a peer that reads nothing are filled, each in another way, and then must deliver it all.
void back_pressure(Side& side) {
    side.host().rule_against_failure = Rule::busy_peer;
    Lane* lanes[3];
    for (Lane*& lane : lanes) {
        lane = &side.connect_pair();
        lane->offers_places = true;
        side.barrier();
    }
    side.barrier(false);
    if (side.first()) {
        side.start_stream(*lanes[0], Sizes::tiny);
        side.start_stream(*lanes[1], Sizes::longest);
        side.start_stream(*lanes[2], Sizes::longest, true);
        for (Lane* lane : lanes) fill_up(side, *lane);
        if (!side.conditions().one_process) side.progress_for(side.conditions().pause);
    }
    side.barrier(side.first());
    for (Lane* lane : lanes) {
        const std::uint64_t total = lane->sent + 3;
        const std::uint64_t theirs = side.exchange_value(total);
        side.transfer(*lane, side.first() ? total : 0, side.first() ? 0 : theirs);
    }
}

// The host checks the totals with each call.
void health(Side& side) {
    Host& host = side.host();
    if (!host.btl().health) return skipped("no `health`");
    Lane& lane = side.connect_pair();
    side.start_stream(lane, Sizes::longest, true);
    side.transfer(lane, 3, 3);
    if (!host.health(lane)) skipped("`health` was declined");
    side.barrier();
    side.barrier(false);
    if (side.first() && !side.conditions().one_process) {
        fill_up(side, lane);
        side.progress_for(side.conditions().pause);
        const Nanos silence = host.health(lane).value_or(shunt_btl_health{}).silent_for;
        if (silence >= std::max(side.conditions().pause, 500 * millisecond))
            broken(Rule::health, "a peer that read nothing was said to be silent for %g s", to_seconds(silence));
    }
    side.barrier(side.first());
    side.transfer(lane, lane.sent, side.exchange_value(lane.sent));
    side.wait(Rule::health, "an end to `bytes_waiting` and `silent_for`, once all had arrived,", [&] {
        const shunt_btl_health now = host.health(lane).value_or(shunt_btl_health{});
        return now.bytes_waiting == 0 && now.silent_for == 0;
    });
}

// Both sides send far more than any buffer holds, at once.
void flood(Side& side) {
    Lane& lane = side.connect_pair();
    side.start_stream(lane, Sizes::mixed);
    side.transfer(lane, 2000, 2000);
}

void crossing_connects(Side& side) {
    constexpr std::size_t each_way = 4;
    std::vector<Lane*> lanes;
    lanes.reserve(2 * each_way);
    side.barrier(false);
    for (std::size_t i = 0; i < each_way; ++i) lanes.push_back(&side.start_connecting());
    for (Lane* lane : lanes) side.await_connection(*lane);
    for (std::size_t i = 0; i < each_way; ++i) lanes.push_back(&side.accept());
    for (Lane* lane : lanes) side.start_stream(*lane, Sizes::mixed, true);
    for (std::uint64_t total = 5; total <= 30; total += 5) {
        for (Lane* lane : lanes) side.wait(Rule::delivery, "room to send", [&] { return side.pump(*lane, total); });
    }
    for (Lane* lane : lanes) side.transfer(*lane, 30, 30);
}

// A connection is closed at each stage of its making. An older one must not suffer.
void abandoned_connects(Side& side) {
    Lane& bystander = side.connect_pair();
    side.barrier();
    side.host().expect_failures();
    side.barrier();
    for (int rounds : {0, 0, 1, 2, 3, 5, 8, 13, 40}) {
        if (!side.first()) break;
        Lane& lane = side.start_connecting();
        for (int i = 0; i < rounds && !lane.connected && !lane.failed; ++i) side.progress_for(50 * microsecond);
        side.host().close(lane);
    }
    side.barrier();
    side.progress_for(20 * millisecond);
    while (Lane* lane = side.host().take_accepted()) side.host().close(*lane);
    exchange_fragments(side, bystander, 20);
}

void await_close(Side& side, const Lane& lane) {
    side.wait(Rule::close, "`closed`, after `begin_close`,", [&] { return lane.closed; });
}

// What does arrive is checked as ever. What the BTL held is sealed.
template <bool sender_closes>
void close_in_mid_transfer(Side& side) {
    Lane& bystander = side.connect_pair();
    side.barrier();
    Lane& lane = side.connect_pair();
    lane.may_fail = true;
    lane.offers_places = true;
    side.barrier();
    side.barrier(false);
    if (side.first()) {
        side.start_stream(lane, Sizes::longest, true);
        fill_up(side, lane);
        side.pump(lane, lane.sent + 2);
        if (sender_closes) side.host().close(lane);
    }
    side.barrier(false);
    if (!side.first() && !sender_closes) {
        // The sender rests, so the last fragment that it began may stay half done, in its place.
        for (int round = 0; round < 20 && !lane.place; ++round) side.host().progress();
        side.host().close(lane);
    }
    side.barrier(false);
    exchange_fragments(side, bystander, 20);
    if (lane.is_closing) await_close(side, lane);
    side.progress_for(30 * millisecond);
    if (lane.failed && lane.cause == SHUNT_BTL_REFUSED) broken(Rule::failure, "a living peer was reported as REFUSED");
}

// Goes on sending until the endpoint fails, since an adapter may notice nothing while it is idle.
void send_until_failure(Side& side, Lane& lane) {
    side.wait(Rule::failure, "`failed`, for sends to a BTL that was destroyed,", [&] {
        if (!lane.failed) side.pump(lane, lane.sent + 1);
        return lane.failed;
    });
    side.host().send_next(lane);
}

void destroy_second_side(Side& side) {
    side.host().expect_failures();
    side.barrier();
    if (!side.first()) side.destroy();
    side.barrier();
}

bool can_fail(Side& side) {
    return (side.host().btl().flags & SHUNT_BTL_CANNOT_FAIL) == 0;
}

void peer_gone(Side& side) {
    Lane& old_lane = side.connect_pair();
    exchange_fragments(side, old_lane, 5);
    destroy_second_side(side);
    if (!side.first()) return;
    if (can_fail(side)) send_until_failure(side, old_lane);
    side.host().close(old_lane);
    if (!side.best_remote(side.conditions().module)) return;

    Lane& lane = side.start_connecting();
    side.await_connection(lane);
    if (lane.failed) return;
    if (!can_fail(side)) broken(Rule::connection, "a connection was made to a BTL that had been destroyed");
    side.start_stream(lane, Sizes::tiny);
    send_until_failure(side, lane);
}

// Each side exposes a range of read-only noise, and learns the other's key.
struct Exposure {
    static constexpr std::size_t length = (1 << 20) + 4099;

    struct Offer {
        shunt_btl_key key;
        std::uint64_t position;
        bool stands;
    };

    Exposure(Side& side, Lane& lane, std::size_t misalignment)
        : memory(std::make_unique<Memory>(length, misalignment)) {
        ours.position = scramble(side.first(), misalignment);
        fill_noise(memory->data(), length, ours.position);
        memory->forbid_writes(Rule::remote_read, "wrote to memory that was exposed for reading");
        ours.stands = side.host().expose(lane, *memory, ours.key, handle) == SHUNT_BTL_DONE;
        theirs = side.exchange_value(ours);
    }

    // False if the BTL declined.
    bool read(Side& side, Lane& lane, std::size_t offset, std::size_t bytes) const {
        shunt_btl_result result = SHUNT_BTL_DECLINED;
        side.wait(Rule::remote_read, "room to read", [&] {
            if (theirs.stands) result = side.host().read(lane, theirs.key, theirs.position, offset, bytes);
            return result != SHUNT_BTL_AGAIN;
        });
        return result != SHUNT_BTL_DECLINED;
    }

    std::unique_ptr<Memory> memory;
    void* handle = nullptr;
    Offer ours{};
    Offer theirs{};
};

void remote_reads(Side& side) {
    if (!side.host().btl().read) return skipped("no remote read");
    Lane& lane = side.connect_pair();
    exchange_fragments(side, lane, 3);
    bool any_read = false;
    for (std::size_t misalignment : {0, 3}) {
        const Exposure exposure(side, lane, misalignment);
        for (std::size_t offset : {0, 1, 2, 3, 4, 7, 4095}) {
            for (std::size_t bytes : {1, 2, 3, 4, 5, 8, 13, 63, 4096, 4097, 65537}) {
                any_read |= exposure.read(side, lane, offset, bytes);
            }
            any_read |= exposure.read(side, lane, Exposure::length - offset - 1, offset + 1);
        }
        any_read |= exposure.read(side, lane, 0, Exposure::length);
        side.wait(Rule::remote_read, "`completed` for a read", [&] { return lane.pending.empty(); });
        side.barrier();
        if (exposure.ours.stands) side.host().withdraw(lane, exposure.handle);
    }
    side.transfer(lane, 10, 10);
    if (!any_read) skipped("every read was declined");
}

// The exposure is not withdrawn: closing must end that too.
template <bool is_impatient>
void close_in_mid_read(Side& side) {
    if (!side.host().btl().read) return skipped("no remote read");
    if (is_impatient && !side.host().btl().begin_close) return skipped("no `begin_close`");
    Lane& lane = side.connect_pair();
    exchange_fragments(side, lane, 3);
    lane.may_fail = true;
    Exposure exposure(side, lane, 0);
    if (side.first()) {
        for (int i = 0; i < 4 && exposure.theirs.stands; ++i) {
            side.host().read(lane, exposure.theirs.key, exposure.theirs.position, 0, Exposure::length);
        }
        side.host().close(lane);
        if (is_impatient) side.host().close_at_once(lane);
    }
    side.progress_for(100 * millisecond);
    side.barrier();
    side.host().close(lane);
    if (is_impatient) side.host().close_at_once(lane);
    await_close(side, lane);
    side.host().seal(std::move(exposure.memory));
}

void read_all_once(Side& side, Lane& lane) {
    const Exposure exposure(side, lane, 0);
    exposure.read(side, lane, 0, Exposure::length);
    side.wait(Rule::remote_read, "`completed` for a read", [&] { return lane.pending.empty(); });
    side.barrier();
    if (exposure.ours.stands) side.host().withdraw(lane, exposure.handle);
}

// Each side rests before it acts, so that the other is asleep by then.
void wake_ups(Side& side) {
    constexpr Nanos short_sleep = 20 * millisecond;
    if (side.host().btl().wait_fd < 0) return skipped("no wait_fd");
    side.sleeps = true;
    side.sleep_for(side.first() ? short_sleep : 0);
    Lane& lane = side.connect_pair();
    side.start_stream(lane, Sizes::tiny);
    for (std::uint64_t turn = 1; turn <= 100; ++turn) {
        if (!side.first()) side.transfer(lane, 0, turn);
        side.sleep_for(turn <= 2 ? short_sleep : static_cast<Nanos>(turn % 8) * 20 * microsecond);
        side.transfer(lane, turn, turn);
    }
    for (bool uses_tokens : {false, true}) {
        Lane& full = side.connect_pair();
        side.start_stream(full, Sizes::longest, uses_tokens);
        side.barrier();
        side.barrier(false);
        if (side.first()) fill_up(side, full);
        side.barrier(false);
        // Enough to fill it again, should the receiver have emptied it before the sender gets its turn.
        const std::uint64_t total = 2 * full.sent + 4;
        const std::uint64_t theirs = side.exchange_value(total, false);
        side.sleep_for(side.first() ? 0 : short_sleep);
        side.transfer(full, side.first() ? total : 0, side.first() ? 0 : theirs);
    }
    if (side.host().btl().read) read_all_once(side, lane);
    side.wait(Rule::wake_up, "a round in which `progress` returns 0", [&] { return side.host().progress() == 0; });
    destroy_second_side(side);
    if (side.first() && can_fail(side)) send_until_failure(side, lane);
}

void changing_threads(Side& side) {
    Lane* lane = nullptr;
    std::thread([&] { lane = &side.connect_pair(); }).join();
    side.start_stream(*lane, Sizes::mixed, true);
    for (std::uint64_t total = 10; total <= 60; total += 20) {
        side.transfer(*lane, total, total);
        std::thread([&] { side.transfer(*lane, total + 10, total + 10); }).join();
    }
}

// A second instance, of another job, comes and goes while the first is in use.
void two_instances(Side& side) {
    Lane& lane = side.connect_pair();
    exchange_fragments(side, lane, 10);
    side.barrier();
    side.barrier(false);
    {
        Conditions conditions = side.conditions();
        conditions.job += "-2";
        std::mutex turn;
        std::unique_ptr<Host> host;
        Side inner(conditions, side.first() ? 0 : 1, side.control(), turn, host);
        inner.open();
        exchange_fragments(side, side.connect_pair(), 10);
        side.barrier();
        side.pump(lane, 20);
        exchange_fragments(inner, inner.connect_pair(), 10);
        inner.finish();
    }
    side.transfer(lane, 30, 30);
    exchange_fragments(side, side.connect_pair(), 10);
}

void connect_and_close(Side& side) {
    Lane& lane = side.connect_pair();
    exchange_fragments(side, lane, 4);
    lane.may_fail = true;
    side.barrier();
    side.host().close(lane);
    await_close(side, lane);
    side.barrier();
}

// The first connection and the first opening may leave something in a library, so counting starts after them.
void leaks(Side& side) {
    connect_and_close(side);
    const int after_one = count_resources();
    side.barrier();
    for (int i = 0; i < 8; ++i) connect_and_close(side);
    side.wait(Rule::leaks, "the release of what closed endpoints held", [&] { return count_resources() <= after_one; });
    side.finish();

    const int before = count_resources();
    side.barrier();
    side.open();
    connect_and_close(side);
    side.finish();
    // A thread that was joined may still be listed for a moment.
    for (int i = 0; i < 100 && count_resources() > before; ++i) side.sleep_for(10 * millisecond);
    const int left = count_resources() - before;
    if (left > 0) broken(Rule::leaks, "%d descriptors or threads were left after `destroy`", left);
}

constexpr Scenario all[] = {
    {"addresses", "junk addresses of every length", Rule::address, false, junk_addresses},
    {"connect", "the side that accepts speaks first", Rule::connection, false, acceptor_sends_first},
    {"sizes", "0 to max_payload at odd alignments, both ways", Rule::delivery, false, sweep<false, false>},
    {"tokens", "the same, lending the payloads", Rule::buffers, false, sweep<true, false>},
    {"place", "the same, offering places", Rule::place, false, sweep<true, true>},
    {"flood", "both sides send without pause", Rule::delivery, false, flood},
    {"back-pressure", "a peer that reads nothing", Rule::busy_peer, false, back_pressure},
    {"health", "the report on an endpoint, busy and idle", Rule::health, false, health},
    {"crossing", "four connects each way at once", Rule::connection, false, crossing_connects},
    {"abandon", "close while connecting", Rule::close, false, abandoned_connects},
    {"close-sender", "the sender closes in mid-transfer", Rule::close, false, close_in_mid_transfer<true>},
    {"close-receiver", "the receiver closes in mid-transfer", Rule::close, false, close_in_mid_transfer<false>},
    {"read", "remote reads at every alignment", Rule::remote_read, false, remote_reads},
    {"close-read", "close in mid-read", Rule::close, false, close_in_mid_read<false>},
    {"close-forced", "the same, by a host that will not wait for `closed`", Rule::close, false,
     close_in_mid_read<true>},
    {"peer-gone", "send and connect to a BTL that was destroyed", Rule::failure, true, peer_gone},
    {"wake-ups", "a host that sleeps on wait_fd", Rule::wake_up, true, wake_ups},
    {"threads", "calls from one thread after another", Rule::no_globals, true, changing_threads},
    {"instances", "two instances in one process", Rule::no_globals, true, two_instances},
    {"leaks", "descriptors and threads after close and destroy", Rule::leaks, false, leaks},
};

} // namespace

const Scenario survey{"open", "the BTL describes itself", Rule::description, true, explore};

std::span<const Scenario> scenarios() {
    return all;
}

} // namespace shunt::btl_check
