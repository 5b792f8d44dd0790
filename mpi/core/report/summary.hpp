// This folder has mpi_report. Each rank keeps a Profile of its calls, and turns it into a Summary at the end. The
// summaries are merged on their way up the tree of the exit barrier, and its root prints the table.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <string>

namespace shunt::mpi {

enum class Traffic { send, collective, one_sided, file };
constexpr int traffic_kinds = 4;

// The first has size 0. The next have up to 8, 64, 512 bytes and so on, and the last has no limit.
constexpr int size_classes = 12;
int size_class_of(std::uint64_t bytes);
std::uint64_t largest_size_in(int size_class);

// A time that each of several ranks has, in seconds.
struct Spread {
    static Spread of(int rank, double seconds) { return {seconds, seconds, seconds, rank, 1}; }
    void merge(const Spread& other);

    double least = std::numeric_limits<double>::infinity();
    double most = -1;
    double sum = 0;
    std::int32_t rank_with_most = 0; // the lowest, if there are several
    std::int32_t ranks = 0;
};

// The figures of any number of ranks. Its size does not depend on how many.
struct Summary {
    struct Function {
        std::uint64_t calls = 0;
        std::uint64_t bytes = 0;
        Spread time; // of the ranks that called it
    };
    struct Transport {
        std::uint64_t bytes_sent = 0;
        std::uint64_t lanes_lost = 0;
    };
    using Sizes = std::array<std::array<std::uint64_t, traffic_kinds>, size_classes>;

    void merge(const Summary& other);

    // As runtime/job/words.hpp has it, with each struct as one word of its bytes:
    //
    //   | elapsed | inside | outside | sizes | count | name | Function | ... | count | name | Transport | ... |
    std::string encode() const;
    // Throws Error.
    static Summary decode(const std::string& bytes);

    Spread elapsed;
    Spread inside; // while any thread was in MPI
    Spread outside;
    Sizes sizes{};
    std::map<std::string, Function> functions;
    std::map<std::string, Transport> transports;
};

} // namespace shunt::mpi
