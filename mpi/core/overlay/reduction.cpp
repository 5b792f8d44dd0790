#include "mpi/core/overlay/reduction.hpp"

#include <algorithm>
#include <utility>

#include "runtime/progress/engine.hpp"

namespace shunt::mpi::overlay {
namespace {

// The lower even ones are taken, and the barriers have the odd ones.
constexpr std::uint64_t reduction_context = first_context | 6;

} // namespace

Reduction::Reduction(Context context, std::uint64_t id, std::string own_value)
    : context_(std::move(context)), tag_(static_cast<std::int32_t>(id & INT32_MAX)), value_(std::move(own_value)) {}

void Reduction::expect(const Tree& tree, int child) {
    children_.push_back({tree.peer_at(child), child});
}

bool Reduction::advance() {
    return std::ranges::count_if(children_, [this](Child& child) { return !is_done(child); }) == 0;
}

void Reduction::pass_on(const Tree& tree) {
    const std::optional<int> parent = tree.parent();
    if (!parent) {
        if (has_value()) context_.conclude(value_);
        return;
    }
    send_ = {{reduction_context, tree.position(), tag_},
             Buffer::contiguous(value_.data(), value_.size()),
             tree.peer_at(*parent)};
    context_.pml.start_send(send_, pml::SendMode::blocking);
    engine.flush_if_wanted();
}

bool Reduction::is_done(Child& child) {
    using enum Child::Stage;
    if (child.stage == awaited) look_for_value(child);
    if (child.stage == arriving && child.receive.complete) {
        child.stage = done;
        if (child.receive.status == Status::ok && !child.value.empty())
            value_ = has_value() ? context_.combine(value_, child.value) : child.value;
    }
    if (context_.has_left(child.peer)) child.stage = done;
    return child.stage == done;
}

void Reduction::look_for_value(Child& child) {
    pml::Probed found{};
    pml::Message* claimed = nullptr;
    if (!context_.pml.probe(child.peer, {reduction_context, child.position, tag_}, found, &claimed)) return;
    child.stage = claimed ? Child::Stage::arriving : Child::Stage::done;
    if (!claimed) return;
    child.value.resize(found.bytes);
    child.receive.buffer = Buffer::contiguous(child.value.data(), child.value.size());
    context_.pml.start_receive_claimed(child.receive, claimed);
}

} // namespace shunt::mpi::overlay
