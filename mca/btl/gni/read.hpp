#pragma once

#include "mca/btl/gni/transmitter.hpp"

namespace shunt::gni {

// A GET's two addresses and its length must be multiples of this.
constexpr std::uint64_t get_alignment = 4;

constexpr std::uint64_t align_down(std::uint64_t value) {
    return value & ~(get_alignment - 1);
}

constexpr std::uint64_t align_up(std::uint64_t value) {
    return align_down(value + get_alignment - 1);
}

// Remote memory, whose registration reaches to the aligned addresses around it.
struct RemoteRange {
    std::uint64_t address, length;
    gni_mem_handle_t handle;
};

// A read of any alignment, as a series of aligned GETs: the ragged head and tail into scratch memory, and the middle
// straight into the destination. If the two sides are aligned differently, the middle lands up to three bytes off and
// is moved afterwards. A short read goes to the scratch memory whole, which saves a registration.
class Read : public Transfer {
public:
    static constexpr std::uint32_t scratch_size = 64;

    Read(Channel& owner, std::byte* scratch, const gni_mem_handle_t& scratch_handle)
        : Transfer{{}, &owner}, scratch_(scratch), scratch_handle_(scratch_handle) {}

    // False if the destination cannot be registered.
    bool begin(const Domain& domain, std::byte* destination, const RemoteRange& source);
    // Fills in the descriptor for the GET that is due.
    void describe_step(std::uint64_t fma_limit);
    // After that GET succeeded. True if it was the last, and the destination is complete.
    bool finish_step();
    // From here on the NIC cannot write to the destination: a GET that is under way fails.
    void fence() { registration_.reset(); }

    enum class State { unused, waiting, posted };
    State state = State::unused;
    unsigned failures = 0; // of the present step
    void* token = nullptr;

private:
    struct Step {
        std::uint64_t local, remote, length;
    };

    void add_step(std::uint64_t local, std::uint64_t remote_start, std::uint64_t remote_end);
    void assemble();

    std::byte* scratch_;
    gni_mem_handle_t scratch_handle_;
    std::byte* destination_ = nullptr;
    RemoteRange source_{};
    std::uint64_t head_ = 0, middle_ = 0; // lengths; the tail is the rest
    Registration registration_;
    Step steps_[3]{};
    unsigned steps_left_ = 0; // taken from the end
};

} // namespace shunt::gni
