#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>

#include "mca/pml/pml.hpp"
#include "mpi/core/overlay/tree.hpp"

namespace shunt::mpi::overlay {

// One member's part in combining values up a tree as the job ends, with one message on each edge. A value is a string
// of bytes, and an empty one stands for nothing. What a lost child would have brought is left out.
//
// It waits only for the children that it is told to, so that its users can let members without a value stay silent.
class Reduction {
public:
    struct Context {
        pml::Pml& pml;
        std::function<bool(int peer)> has_left;
        std::string (*combine)(const std::string& one, const std::string& other);
        std::function<void(const std::string& result)> conclude; // at the root
    };

    // `id` tells it from others that are under way. It must outlive the PML, which may still hold its requests.
    Reduction(Context context, std::uint64_t id, std::string own_value);

    void expect(const Tree& tree, int child);
    // Combines what has come, and returns whether that is all. It does not wait.
    bool advance();
    bool has_value() const { return !value_.empty(); }
    // Sends the value to the parent, or concludes at the root.
    void pass_on(const Tree& tree);

private:
    struct Child {
        int peer;
        int position;
        enum class Stage { awaited, arriving, done } stage = Stage::awaited;
        pml::Request receive{};
        std::string value{};
    };

    bool is_done(Child& child);
    void look_for_value(Child& child);

    Context context_;
    std::int32_t tag_;
    std::string value_;
    std::list<Child> children_;
    pml::Request send_{};
};

} // namespace shunt::mpi::overlay
