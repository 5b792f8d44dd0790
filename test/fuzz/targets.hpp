// What libFuzzer drives (see run), and what the unit tests replay. Each throws sim::Violation, or trips a sanitizer.
#pragma once

#include <cstdint>
#include <span>

namespace shunt::fuzz {

// Bytes off a TCP socket, from anyone.
void tcp_stream(std::span<const std::uint8_t> input);

// Fragments for the BML and the PML of a rank that has transfers under way: from a stranger, and from a peer.
void fragments(std::span<const std::uint8_t> input);

} // namespace shunt::fuzz
