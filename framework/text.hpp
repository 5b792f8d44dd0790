// String helpers for messages and settings. None is for the fast path.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shunt {

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

// The system's description of an errno value. Unlike strerror, safe in any thread.
std::string error_text(int error);

std::string_view trim(std::string_view text);

// The trimmed, non-empty items of a list such as "a, b,c".
std::vector<std::string> split_list(std::string_view text, char separator = ',');

std::string join(const std::vector<std::string>& items, std::string_view separator);

} // namespace shunt
