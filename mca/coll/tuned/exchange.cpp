// All-to-all, and exchanges with neighbours.
#include "mca/coll/tuned/tuned.hpp"

namespace shunt::coll::tuned {

namespace {

// Staggered, so that no rank is everybody's first.
Step alltoall_directly(Run& run, const Alltoall& call) {
    const Circle& circle = run.everyone;
    for (int first = 0; first < circle.size; first += window) {
        const int end = std::min(first + window, circle.size);
        for (int step = std::max(first, 1); step < end; ++step) {
            const int to = circle.after(step), from = circle.after(-step);
            run.exchange(circle.peer(to), call.outgoing[to], circle.peer(from), call.incoming[from]);
        }
        if (first == 0) run.copy(call.incoming[circle.rank], call.outgoing[circle.rank]);
        co_await run.transfers();
    }
}

// In step s, the ranks that add up to s swap their blocks, so one block's room is enough.
Step alltoall_by_swaps(Run& run, const Alltoall& call) {
    const Circle& circle = run.everyone;
    Scratch scratch;
    for (int step = 0; step < circle.size; ++step) {
        const int partner = (step - circle.rank + circle.size) % circle.size;
        if (partner == circle.rank) continue;
        const Buffer block = call.incoming[partner];
        const Buffer saved{scratch.reserve(block.bytes), block.bytes};
        run.copy(saved, block);
        run.exchange(circle.peer(partner), saved, circle.peer(partner), block);
        co_await run.transfers();
    }
}

// Bruck's algorithm: a block that has to go d ranks round the circle makes one hop for each bit of d.
Step alltoall_by_forwarding(Run& run, const Alltoall& call) {
    const Circle& circle = run.everyone;
    const std::uint64_t bytes = call.incoming.first.bytes, half = circle.size / 2 * bytes;
    Scratch scratch;
    std::byte* memory = scratch.reserve(circle.size * bytes + 2 * half);
    const Blocks leaving = Blocks::contiguous(memory, bytes), arriving = Blocks::contiguous(memory + half, bytes);
    const Blocks by_distance = Blocks::contiguous(memory + 2 * half, bytes);

    const Blocks& outgoing = call.in_place ? call.incoming : call.outgoing;
    for (int d = 0; d < circle.size; ++d) run.copy(by_distance[d], outgoing[circle.after(d)]);
    for (int hop = 1; hop < circle.size; hop *= 2) {
        int count = 0;
        for (int d = hop; d < circle.size; d = (d + 1) | hop) run.copy(leaving[count++], by_distance[d]);
        run.send(circle.peer(circle.after(hop)), {leaving.first.base, count * bytes});
        run.receive(circle.peer(circle.after(-hop)), {arriving.first.base, count * bytes});
        co_await run.transfers();
        count = 0;
        for (int d = hop; d < circle.size; d = (d + 1) | hop) run.copy(by_distance[d], arriving[count++]);
    }
    for (int d = 0; d < circle.size; ++d) run.copy(call.incoming[circle.after(-d)], by_distance[d]);
}

} // namespace

Step alltoall(Run& run, const Alltoall& call) {
    const std::uint64_t bytes = call.incoming.first.bytes;
    const bool tiny = !call.varying && bytes != 0 && bytes <= limits.small_message / 16;
    if (tiny && run.everyone.size >= limits.bruck_ranks) return alltoall_by_forwarding(run, call);
    return call.in_place ? alltoall_by_swaps(run, call) : alltoall_directly(run, call);
}

// In a periodic dimension of one or two ranks both neighbours are the same rank. Sending upwards first makes that
// message match its first receive, which is the one from below.
Step neighbour_exchange(Run& run, const NeighbourExchange& call) {
    for (int i = 0; i < static_cast<int>(call.sources.size()); ++i) {
        if (call.sources[i] != nobody) run.receive(run.everyone.peer(call.sources[i]), call.incoming[i]);
    }
    for (int turn = 0; turn < static_cast<int>(call.destinations.size()); ++turn) {
        const int i = call.cartesian ? turn ^ 1 : turn;
        if (call.destinations[i] != nobody) run.send(run.everyone.peer(call.destinations[i]), call.outgoing[i]);
    }
    co_await run.transfers();
}

} // namespace shunt::coll::tuned
