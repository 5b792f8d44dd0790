#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "mca/bml/bml.hpp"
#include "mca/pml/pml.hpp"
#include "mpi/core/overlay/reduction.hpp"
#include "mpi/core/overlay/tree.hpp"
#include "runtime/job/launched_job.hpp"

namespace shunt::mpi::overlay {

// Keeps a rank from leaving until every member of a tree has had all its messages delivered. Arrivals go up the tree,
// and then a release comes down: two ordinary messages on each edge, which fail over like any others.
//
// Nobody can be sure that a last message arrived, so neither end depends on it. A parent waits only a few seconds to
// hear that its release was taken, and a child that has arrived takes its parent's departure for a release.
//
// An edge that cannot be crossed counts as having answered. The tags on the other edges spread that news, and the
// parts of the tree then meet in a fence of the launcher.
//
// A member whose reduction has a value sends that just ahead of its arrival, whose tag says so. So nobody waits for a
// value that will not come, and a job without any pays nothing.
class ExitBarrier {
public:
    struct Context {
        LaunchedJob& job;
        bml::Bml& bml;
        pml::Pml& pml;
        Nanos fence_timeout;  // see Outcome::cut
        bool all_must_arrive; // else one may have left already, as it may after its last session
    };

    // The barrier must outlive the PML, which may still hold its requests when it is over.
    ExitBarrier(const Context& context, const Tree& tree, Reduction& reduction);

    // Does what can be done now, and returns whether this rank may leave. Throws Error.
    bool advance();
    // The BML reports that a peer's process is gone.
    void note_departure(int peer, const std::string& reason);

private:
    // The tag of an arrival or a release: the worst that its sender knows of any edge.
    enum class Outcome : std::int32_t {
        complete,
        // An outage has outlasted its limit. The far side may have had its release and left, so the fence has a limit.
        cut,
        // No transport joins the two ends, or one had given up on the other already. Nobody has been released.
        never_crossed,
    };
    static constexpr std::int32_t follows_value = 4; // added to the tag of an arrival
    enum class Stage { gathering, arrived, released };
    enum class Fence { waiting, passed, failed };

    struct Edge {
        int peer;
        int position;
        pml::Request receive{};
        pml::Request send{};
        bool was_lost_before = false;
        bool has_answered = false;
        std::string departure{}; // the BML's reason
        Nanos departed_at = never;
    };

    void start_receive(Edge& edge);
    void start_send(Edge& edge, pml::SendMode mode, std::int32_t flags = 0);
    bool has_answered(Edge& edge);
    void arrive();
    void release();
    bool has_delivered_releases() const;
    bool has_passed_fence() const;

    Context context_;
    const Tree tree_;
    Reduction& reduction_;
    std::deque<Edge> children_;
    std::optional<Edge> parent_;
    Stage stage_ = Stage::gathering;
    Outcome outcome_ = Outcome::complete;
    Nanos released_at_ = never;
    std::shared_ptr<std::atomic<Fence>> fence_; // shared with the launcher's thread
};

} // namespace shunt::mpi::overlay
