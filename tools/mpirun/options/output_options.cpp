#include "tools/mpirun/options/output_options.hpp"

#include <filesystem>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

bool take_qualifier(OutputOptions& options, const std::string& word) {
    if (word == "nojobid") options.job_in_path = false;
    if (word == "nocopy" || word == "copy") options.copy = word == "copy";
    return word == "nojobid" || word == "nocopy" || word == "copy";
}

// Only known words count as qualifiers, since a path may have colons too, as in a time of day.
std::string without_qualifiers(OutputOptions& options, std::string text) {
    for (std::size_t at = 0; (at = text.find_last_of(":,")) != std::string::npos; text.resize(at)) {
        if (!take_qualifier(options, lower_case(text.substr(at + 1)))) break;
    }
    return text;
}

void set_files(OutputOptions& options, OutputOptions::Files files, const std::string& path) {
    if (path.empty()) throw Error(Status::bad_input, "the path for the output files is empty");
    options.files = files;
    options.path = std::filesystem::absolute(path);
}

} // namespace

void OutputOptions::add_directives(const std::string& list) {
    for (const std::string& item : split_list(list)) {
        const std::string directive = without_qualifiers(*this, item);
        const std::size_t equals = directive.find('=');
        const std::string name = lower_case(directive.substr(0, equals));
        const bool has_value = equals != std::string::npos;
        const auto abbreviates = [&](std::string_view word) { return name.size() >= 3 && word.starts_with(name); };
        if (has_value && (abbreviates("directory") || abbreviates("filename"))) {
            set_files(*this, name[0] == 'd' ? Files::directory : Files::prefix, directive.substr(equals + 1));
        } else if (!has_value && name == "tag") {
            tag = Tag::full;
        } else if (!has_value && abbreviates("timestamp")) {
            timestamp = true;
        } else if (!has_value && abbreviates("merge-stderr-to-stdout")) {
            merge = true;
        } else if (!take_qualifier(*this, lower_case(directive))) {
            throw Error(Status::bad_input,
                        format("--output cannot do \"%s\". It takes a list of tag, timestamp, merge-stderr-to-stdout, "
                               "dir=FOLDER and file=PREFIX, the last two with or without :nocopy and :nojobid",
                               item.c_str()));
        }
    }
}

void OutputOptions::add_directory(const std::string& value) {
    set_files(*this, Files::directory, without_qualifiers(*this, value));
}

// A digit for each of six fields, and then the path.
std::string OutputOptions::encode() const {
    return format("%d%d%d%d%d%d%s", static_cast<int>(tag), static_cast<int>(timestamp), static_cast<int>(merge),
                  static_cast<int>(files), static_cast<int>(copy), static_cast<int>(job_in_path), path.c_str());
}

OutputOptions OutputOptions::decode(const std::string& word) {
    constexpr std::size_t digits = 6;
    if (word.size() < digits) return {};
    return {.tag = static_cast<Tag>(word[0] - '0'),
            .timestamp = word[1] == '1',
            .merge = word[2] == '1',
            .files = static_cast<Files>(word[3] - '0'),
            .path = word.substr(digits),
            .copy = word[4] == '1',
            .job_in_path = word[5] == '1'};
}

} // namespace shunt::launch
