#include "mpi/core/overlay/exit_barrier.hpp"

#include <algorithm>

#include "framework/util/assert.hpp"
#include "framework/util/diagnostics.hpp"
#include "runtime/progress/engine.hpp"

namespace shunt::mpi::overlay {
namespace {

// Until a parent dials a child itself, it cannot know that no transport reaches it.
constexpr Nanos time_before_dialling = 100 * millisecond;
// Enough for a release to fail over.
constexpr Nanos time_to_deliver_release = 5 * second;
// If a neighbour has crashed, the launcher knows why, and should be the one to end the job.
constexpr Nanos time_for_launcher = 3 * second;

// The lowest bit keeps it from being the address search's.
std::uint64_t context_of(const Tree& tree) {
    return first_context | tree.id() >> 2 | 1;
}

void end_sleep_at(Nanos when) {
    engine.call_at(when, [] { engine.wake(); });
}

} // namespace

ExitBarrier::ExitBarrier(const Context& context, const Tree& tree, Reduction& reduction)
    : context_(context), tree_(tree), reduction_(reduction) {
    SHUNT_ASSERT(engine.held());
    for (const int child : tree.children()) start_receive(children_.emplace_back(tree.peer_at(child), child));
    if (const std::optional<int> parent = tree.parent()) start_receive(parent_.emplace(tree.peer_at(*parent), *parent));
    engine.call_at(monotonic_now() + time_before_dialling, [this] {
        for (const Edge& child : children_) context_.bml.want_lane(child.peer);
    });
}

bool ExitBarrier::advance() {
    if (stage_ == Stage::gathering) {
        if (std::ranges::count_if(children_, [&](Edge& child) { return !has_answered(child); }) != 0) return false;
        if (!reduction_.advance()) return false;
        arrive();
    }
    if (stage_ == Stage::arrived) {
        if (parent_ && !has_answered(*parent_)) return false;
        release();
    }
    return has_passed_fence() && has_delivered_releases();
}

void ExitBarrier::note_departure(int peer, const std::string& reason) {
    const auto note = [&](Edge& edge) {
        if (edge.peer != peer || edge.departed_at != never) return;
        edge.departure = reason;
        edge.departed_at = monotonic_now();
        end_sleep_at(edge.departed_at + time_for_launcher);
    };
    std::ranges::for_each(children_, note);
    if (parent_) note(*parent_);
}

void ExitBarrier::start_receive(Edge& edge) {
    edge.receive = {{context_of(tree_), edge.position, pml::any_tag}, {}, edge.peer};
    context_.pml.start_receive(edge.receive);
    edge.was_lost_before = edge.receive.complete && edge.receive.status != Status::ok;
}

void ExitBarrier::start_send(Edge& edge, pml::SendMode mode, std::int32_t flags) {
    edge.send = {{context_of(tree_), tree_.position(), static_cast<std::int32_t>(outcome_) | flags}, {}, edge.peer};
    context_.pml.start_send(edge.send, mode);
    engine.flush_if_wanted();
}

bool ExitBarrier::has_answered(Edge& edge) {
    if (edge.has_answered) return true;
    Outcome news = Outcome::complete;
    if (edge.receive.complete && edge.receive.status == Status::ok) {
        news = static_cast<Outcome>(edge.receive.envelope.tag & ~follows_value);
        if ((edge.receive.envelope.tag & follows_value) != 0) reduction_.expect(tree_, edge.position);
    } else if (edge.departed_at != never) {
        if (monotonic_now() < edge.departed_at + time_for_launcher) return false;
        if (stage_ == Stage::gathering && context_.all_must_arrive) context_.job.end_because(edge.departure);
    } else if (edge.receive.complete) {
        news = edge.was_lost_before || context_.bml.has_no_transport(edge.peer) ? Outcome::never_crossed : Outcome::cut;
        const std::string loss = context_.pml.describe_loss(edge.peer);
        if (news == Outcome::cut) report(loss + ". All that this rank sent has arrived, so it goes on to finish");
    } else {
        return false;
    }
    outcome_ = std::max(outcome_, news);
    edge.has_answered = true;
    return true;
}

void ExitBarrier::arrive() {
    stage_ = Stage::arrived;
    if (reduction_.has_value()) reduction_.pass_on(tree_);
    if (parent_) start_send(*parent_, pml::SendMode::blocking, reduction_.has_value() ? follows_value : 0);
}

void ExitBarrier::release() {
    stage_ = Stage::released;
    released_at_ = monotonic_now();
    for (Edge& child : children_) start_send(child, pml::SendMode::synchronous);
    end_sleep_at(released_at_ + time_to_deliver_release);
    if (outcome_ == Outcome::complete) return;

    fence_ = std::make_shared<std::atomic<Fence>>(Fence::waiting);
    context_.job.start_fence(tree_.members(), [fence = fence_](bool succeeded) {
        *fence = succeeded ? Fence::passed : Fence::failed;
        engine.wake();
    });
    if (outcome_ == Outcome::cut) end_sleep_at(released_at_ + context_.fence_timeout);
}

bool ExitBarrier::has_delivered_releases() const {
    const auto is_settled = [](const Edge& child) { return child.send.complete || child.departed_at != never; };
    return std::ranges::all_of(children_, is_settled) || monotonic_now() >= released_at_ + time_to_deliver_release;
}

bool ExitBarrier::has_passed_fence() const {
    if (!fence_ || *fence_ == Fence::passed) return true;
    if (outcome_ == Outcome::cut)
        return *fence_ == Fence::failed || monotonic_now() >= released_at_ + context_.fence_timeout;
    if (*fence_ == Fence::failed)
        throw Error(Status::failed, "the launcher gave up waiting for the other ranks to finish");
    return false;
}

} // namespace shunt::mpi::overlay
