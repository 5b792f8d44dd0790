// Small text files that people edit: parameter files and hostfiles.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shunt {

struct TextLine {
    std::string text;  // trimmed, and without its # comment
    std::string place; // "FILE, line 3"
};

// The lines that say something, however an editor saved them: any line ending, UTF-8 or UTF-16, with or without a
// byte-order mark. `kind` names the file in messages, as in "hostfile". Throws Error.
std::vector<TextLine> read_text_file(const std::string& path, const char* kind);

// Splits at blanks that are outside quotes, and drops the quotes.
std::vector<std::string> split_words(std::string_view text);

// Whether a quotation opens in the text and does not close.
bool has_open_quote(std::string_view text);

// Drops one pair of quotes from around the text, if it has them.
std::string_view unquote(std::string_view text);

} // namespace shunt
