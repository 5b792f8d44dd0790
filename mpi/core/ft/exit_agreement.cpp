#include "mpi/core/ft/exit_agreement.hpp"

#include <algorithm>

namespace shunt::mpi::ft {
namespace {

// Enough for a decision to fail over.
constexpr Nanos time_to_deliver_decision = 5 * second;

} // namespace

void ExitAgreement::arrive(const overlay::Forest& forest, std::map<std::uint64_t, overlay::Reduction>& reductions) {
    parts_.clear();
    leaves_at_ = never;
    for (const auto& [id, tree] : forest.trees()) {
        parts_.push_back({id, tree.peers(), reductions.at(id)});
        agree(parts_.back(), parts_.back().reduction.has_value());
    }
}

// The flags are ANDed, so a wish is a cleared one.
void ExitAgreement::agree(Part& part, bool wants_reduction) {
    part.agreement = {{overlay::first_context | part.tree >> 2, times_passed_[part.tree]++}, &part.members};
    if (wants_reduction) part.agreement.ballot.flags[0] = 0;
    resilience_.start(part.agreement);
}

// Returns whether the last agreement is decided.
bool ExitAgreement::advance(Part& part) {
    if (!part.agreement.is_decided) return false;
    if (part.agreement.ballot.flags[0] != 0) return true;
    if (!part.survivors) begin_reduction(part);
    if (!part.reduction.advance()) return false;
    part.reduction.pass_on(*part.survivors);
    agree(part, false);
    return part.agreement.is_decided;
}

void ExitAgreement::begin_reduction(Part& part) {
    std::vector<int> survivors;
    for (int position = 0; position < part.members.size(); ++position) {
        if (!std::ranges::binary_search(part.agreement.ballot.failed, position))
            survivors.push_back(part.members[position]);
    }
    const overlay::Tree& tree = part.survivors.emplace(processes_, std::move(survivors));
    for (const int child : tree.children()) part.reduction.expect(tree, child);
}

bool ExitAgreement::is_passed() {
    if (std::ranges::count_if(parts_, [this](Part& part) { return !advance(part); }) != 0) return false;
    if (leaves_at_ == never) {
        resilience_.begin_leaving();
        leaves_at_ = monotonic_now() + time_to_deliver_decision;
        engine.call_at(leaves_at_, [] { engine.wake(); });
    }
    const auto was_not_told = [this](int peer) {
        return std::ranges::none_of(
            parts_, [peer](const Part& part) { return std::ranges::count(part.agreement.told, peer) != 0; });
    };
    return pml_.is_drained(was_not_told) || monotonic_now() >= leaves_at_;
}

} // namespace shunt::mpi::ft
