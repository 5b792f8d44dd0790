#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace shunt::btl {

// The addresses from `begin` up to, but not including, `end`.
struct Span {
    std::uintptr_t begin = 0, end = 0;

    static Span of(const void* data, std::size_t length) {
        const auto address = reinterpret_cast<std::uintptr_t>(data);
        return {address, address + length};
    }

    void* data() const { return reinterpret_cast<void*>(begin); } // NOLINT(performance-no-int-to-ptr)
    std::size_t length() const { return end - begin; }
    bool contains(Span other) const { return begin <= other.begin && other.end <= end; }
    bool overlaps(Span other) const { return begin < other.end && other.begin < end; }
    // For spans that overlap.
    Span common_part(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }

    bool operator==(const Span&) const = default;
};

} // namespace shunt::btl
