#pragma once

#include <cstddef>

namespace shunt {

// How far apart to keep what different cores write.
#ifdef __powerpc64__
constexpr std::size_t cache_line_bytes = 128;
#else
constexpr std::size_t cache_line_bytes = 64;
#endif

} // namespace shunt
