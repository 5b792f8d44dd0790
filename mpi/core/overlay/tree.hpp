// The overlay is how ranks do over their rails what would otherwise need the launcher: find a peer's addresses
// (address_search.hpp), and agree that all may leave (exit_barrier.hpp). Its messages follow the edges of a tree.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "mca/coll/peer_list.hpp"
#include "runtime/job/process_table.hpp"

namespace shunt::mpi::overlay {

using coll::PeerList;
using coll::Progression;

// Contexts whose top bits are 10 are the overlay's.
constexpr std::uint64_t first_context = std::uint64_t{1} << 63;
constexpr bool owns_context(std::uint64_t context) {
    return context >> 62 == first_context >> 62;
}

// A binomial tree over processes that can talk to one another, in the order of their names. Clearing the lowest set bit
// of a member's position gives its parent's, so a subtree is a run of positions:
//
//   0 -+- 1
//      +- 2 --- 3
//      +- 4 -+- 5
//            +- 6 --- 7
class Tree {
public:
    // Over this process's own job. It takes no memory for each rank.
    explicit Tree(const ProcessTable& table);
    // Over these peers, in any order. This process is one.
    Tree(const ProcessTable& table, std::vector<int> members);

    // Alike in every member.
    std::uint64_t id() const { return id_; }
    int size() const { return members_.size(); }
    int position() const { return position_; }
    int peer_at(int position) const { return members_[position]; }
    const PeerList& peers() const { return members_; }
    // Empty for the whole job.
    std::vector<int> members() const;

    // Positions.
    std::optional<int> parent() const;
    std::vector<int> children() const;

    // Peers.
    std::vector<int> neighbours() const;
    // The neighbour that leads to another peer, if that is a member.
    std::optional<int> next_hop(int peer) const;

private:
    PeerList members_;
    bool is_whole_job_ = false;
    int position_;
    std::uint64_t id_;
};

// The trees that this process is in. After MPI_Init that is the whole job's. With sessions alone, only the processes
// that share a communicator are known to have joined, so there is a tree for each such set until one is the whole job.
class Forest {
public:
    explicit Forest(const ProcessTable& table) : table_(table) {}

    // Each returns the tree that now covers those processes. Every one of them must make the same call.
    const Tree& cover_job();
    const Tree& cover(std::vector<int> peers);

    // For a tree with members of other jobs, which all make this call.
    void uncover(std::uint64_t id) { trees_.erase(id); }

    // After MPI_Finalize some ranks are gone, so the job's tree no longer stands in for smaller ones.
    void end_world() { job_tree_ = nullptr; }
    void clear() {
        end_world();
        trees_.clear();
    }

    const std::map<std::uint64_t, Tree>& trees() const { return trees_; }
    bool is_within_job(const std::vector<int>& peers) const;

private:
    const ProcessTable& table_;
    std::map<std::uint64_t, Tree> trees_; // by id
    const Tree* job_tree_ = nullptr;
};

} // namespace shunt::mpi::overlay
