#include "mpi/core/report/summary.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "framework/util/status.hpp"
#include "runtime/job/words.hpp"

namespace shunt::mpi {
namespace {

constexpr int bits_per_class = 3;

template <class Value>
void write(WordWriter& words, const Value& value) {
    words.add({reinterpret_cast<const char*>(&value), sizeof value});
}

template <class Value>
void write(WordWriter& words, const std::map<std::string, Value>& values) {
    words.add_number(std::ssize(values));
    for (const auto& [name, value] : values) write(words.add(name), value);
}

template <class Value>
void read(WordReader& words, Value& value) {
    const std::string word = words.next();
    if (word.size() != sizeof value)
        throw Error(Status::failed, "another rank's figures for mpi_report are garbled: use one version of Shunt");
    std::memcpy(&value, word.data(), sizeof value);
}

template <class Value>
void read(WordReader& words, std::map<std::string, Value>& values) {
    for (int left = words.next_count(); left > 0; --left) read(words, values[words.next()]);
}

} // namespace

int size_class_of(std::uint64_t bytes) {
    if (bytes <= 1) return static_cast<int>(bytes);
    const int bits = static_cast<int>(std::bit_width(bytes - 1));
    return std::min((bits + bits_per_class - 1) / bits_per_class, size_classes - 1);
}

std::uint64_t largest_size_in(int size_class) {
    return size_class == 0 ? 0 : std::uint64_t{1} << bits_per_class * size_class;
}

void Spread::merge(const Spread& other) {
    if (other.most > most || (other.most == most && other.rank_with_most < rank_with_most))
        rank_with_most = other.rank_with_most;
    least = std::min(least, other.least);
    most = std::max(most, other.most);
    sum += other.sum;
    ranks += other.ranks;
}

void Summary::merge(const Summary& other) {
    elapsed.merge(other.elapsed);
    inside.merge(other.inside);
    outside.merge(other.outside);
    for (int size = 0; size < size_classes; ++size)
        for (int kind = 0; kind < traffic_kinds; ++kind) sizes[size][kind] += other.sizes[size][kind];
    for (const auto& [name, theirs] : other.functions) {
        Function& function = functions[name];
        function.calls += theirs.calls;
        function.bytes += theirs.bytes;
        function.time.merge(theirs.time);
    }
    for (const auto& [name, theirs] : other.transports) {
        transports[name].bytes_sent += theirs.bytes_sent;
        transports[name].lanes_lost += theirs.lanes_lost;
    }
}

std::string Summary::encode() const {
    WordWriter words;
    for (const Spread* spread : {&elapsed, &inside, &outside}) write(words, *spread);
    write(words, sizes);
    write(words, functions);
    write(words, transports);
    return words.bytes();
}

Summary Summary::decode(const std::string& bytes) {
    Summary summary;
    WordReader words(bytes);
    for (Spread* spread : {&summary.elapsed, &summary.inside, &summary.outside}) read(words, *spread);
    read(words, summary.sizes);
    read(words, summary.functions);
    read(words, summary.transports);
    return summary;
}

} // namespace shunt::mpi
