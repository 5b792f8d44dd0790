#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "mca/pml/pml.hpp"
#include "runtime/job.hpp"

namespace shunt::pml {

// Totals over all peers for one device, such as "tcp:eth0".
struct DeviceCounters {
    std::string name;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t failovers = 0; // lanes lost
    std::uint64_t failbacks = 0; // lanes regained
};

// The BTLs, the BML and the PML of a running job, driven by the engine. Every call needs the engine's lock.
class Stack {
public:
    // Opens the selected BTLs, publishes their addresses and starts the engine. Collective. Throws Error.
    Stack(Job& job, bool several_threads);
    // Stops the engine and closes the BTLs.
    ~Stack();

    Pml& pml();
    std::vector<DeviceCounters> counters() const;

    // Returns once everything sent has arrived, and every other rank can say the same. Collective. Throws Error.
    void finish();

private:
    struct Layers;
    std::unique_ptr<Layers> layers_;
};

} // namespace shunt::pml
