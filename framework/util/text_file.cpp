#include "framework/util/text_file.hpp"

#include <fcntl.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "framework/util/descriptor.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt {
namespace {

constexpr std::size_t mebibyte = 1 << 20;
constexpr std::size_t largest_file = 4 * mebibyte; // a hostfile of 100,000 hosts fits

Error not_text(const std::string& path, const char* kind) {
    return {Status::bad_input, format("the %s %s is not text; save it as UTF-8", kind, path.c_str())};
}

// Reads rather than asks for the size, because a pipe or a device has none.
std::string read_bytes(const std::string& path, const char* kind) {
    const auto unreadable = [&] {
        return Error(Status::bad_input,
                     format("cannot read the %s %s: %s", kind, path.c_str(), error_text(errno).c_str()));
    };
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) throw unreadable();
    std::string bytes;
    while (bytes.size() <= largest_file) {
        char block[16384];
        const ssize_t length = ::read(file.get(), block, sizeof block);
        if (length == 0) return bytes;
        if (length < 0 && errno != EINTR) throw unreadable();
        if (length > 0) bytes.append(block, static_cast<std::size_t>(length));
    }
    throw Error(Status::bad_input, format("the %s %s is larger than %zu MiB; check that it is the right file", kind,
                                          path.c_str(), largest_file / mebibyte));
}

// Windows saves "Unicode" text so, and its shell redirects so. The mark that begins such a file gives its byte order.
std::string from_utf16(std::string bytes, const std::string& path, const char* kind) {
    std::string text(2 * bytes.size(), '\0');
    char *in = bytes.data(), *out = text.data();
    std::size_t in_left = bytes.size(), out_left = text.size();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    const bool converted = iconv(converter, &in, &in_left, &out, &out_left) == 0;
    iconv_close(converter);
    if (!converted) throw not_text(path, kind);
    text.resize(text.size() - out_left);
    return text;
}

// Undoes what editors and web pages do to plain text.
std::string plain_text(std::string_view bytes) {
    constexpr std::pair<std::string_view, std::string_view> replacements[] = {
        {"\r\n", "\n"},   {"\r", "\n"},     {"\x1A", ""},    {"\uFEFF", ""},  {"\u200B", ""},
        {"\u201C", "\""}, {"\u201D", "\""}, {"\u2018", "'"}, {"\u2019", "'"}, {"\u00A0", " "}};
    std::string text;
    for (std::string_view rest = bytes; !rest.empty();) {
        const auto* found = std::find_if(std::begin(replacements), std::end(replacements),
                                         [&](const auto& entry) { return rest.starts_with(entry.first); });
        const bool replaced = found != std::end(replacements);
        text += replaced ? found->second : rest.substr(0, 1);
        rest.remove_prefix(replaced ? found->first.size() : 1);
    }
    return text;
}

bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

// An apostrophe inside a word opens none.
bool opens_quote(std::string_view text, std::size_t at) {
    return (text[at] == '"' || text[at] == '\'') && (at == 0 || is_blank(text[at - 1]) || text[at - 1] == '=');
}

// Where the quotation that opens at `at` closes, or npos.
std::size_t closing_quote(std::string_view text, std::size_t at) {
    return opens_quote(text, at) ? text.find(text[at], at + 1) : std::string_view::npos;
}

std::string_view without_comment(std::string_view line) {
    for (std::size_t at = 0; at < line.size(); ++at) {
        if (line[at] == '#') return line.substr(0, at);
        if (const std::size_t end = closing_quote(line, at); end != std::string_view::npos) at = end;
    }
    return line;
}

} // namespace

std::vector<TextLine> read_text_file(const std::string& path, const char* kind) {
    std::string bytes = read_bytes(path, kind);
    if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) bytes = from_utf16(bytes, path, kind);
    const std::string text = plain_text(bytes);
    if (text.find('\0') != std::string::npos) throw not_text(path, kind);
    std::vector<TextLine> lines;
    std::string_view rest = text;
    for (int number = 1; !rest.empty(); ++number) {
        const std::size_t end = std::min(rest.find('\n'), rest.size());
        if (const std::string_view line = trim(without_comment(rest.substr(0, end))); !line.empty()) {
            lines.push_back({std::string(line), format("%s, line %d", path.c_str(), number)});
        }
        rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    return lines;
}

std::vector<std::string> split_words(std::string_view text) {
    std::vector<std::string> words;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (is_blank(text[at])) continue;
        if (at == 0 || is_blank(text[at - 1])) words.emplace_back();
        if (const std::size_t end = closing_quote(text, at); end != std::string_view::npos) {
            words.back() += text.substr(at + 1, end - at - 1);
            at = end;
        } else {
            words.back() += text[at];
        }
    }
    return words;
}

bool has_open_quote(std::string_view text) {
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (opens_quote(text, at)) at = closing_quote(text, at);
        if (at == std::string_view::npos) return true;
    }
    return false;
}

std::string_view unquote(std::string_view text) {
    const bool quoted = text.size() >= 2 && closing_quote(text, 0) == text.size() - 1;
    return quoted ? text.substr(1, text.size() - 2) : text;
}

} // namespace shunt
