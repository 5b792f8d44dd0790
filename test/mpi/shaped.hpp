// Arrays of words that each rank may lay out differently, for the tests of collectives and one-sided communication.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "test/mpi/harness.hpp"

namespace shunt::test {

using Word = std::uint32_t;
using Words = std::vector<Word>;

class Dice {
public:
    explicit Dice(unsigned seed) : engine_(seed) {}
    int below(int limit) { return static_cast<int>(engine_() % limit); }
    bool flip() { return below(2) == 1; }

private:
    std::mt19937 engine_;
};

// Any rank can work out any other's data.
inline Words words_for(unsigned key, int count) {
    Words words(count);
    Word state = key * 2654435761U + 1, *word = words.data();
    for (int i = 0; i < count; ++i) {
        state = state * 1664525U + 1013904223U;
        word[i] = state ^ (state >> 15);
    }
    return words;
}

enum class Spacing { plain, gapped, shifted, backwards };

inline bool running_on_shunt() {
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    OK(MPI_Get_library_version(version, &length));
    return std::string(version).starts_with("Shunt");
}

// The standard asks only that signatures match, but some of MPICH 5.0's collectives fail on the others.
inline Spacing any_spacing(Dice& dice) {
    static const int choices = running_on_shunt() ? 4 : 1;
    return dice.flip() ? Spacing::plain : static_cast<Spacing>(dice.below(choices));
}

// A datatype of one word, committed.
class WordType {
public:
    explicit WordType(Spacing spacing)
        : step(spacing == Spacing::gapped      ? 2
               : spacing == Spacing::backwards ? -1
                                               : 1),
          shift(spacing == Spacing::shifted ? 3 : 0) {
        if (spacing == Spacing::plain) return;
        const MPI_Aint displacement = shift * MPI_Aint{sizeof(Word)};
        MPI_Datatype moved = MPI_DATATYPE_NULL;
        OK(MPI_Type_create_hindexed_block(1, 1, &displacement, MPI_UINT32_T, &moved));
        OK(MPI_Type_create_resized(moved, displacement, step * MPI_Aint{sizeof(Word)}, &handle));
        OK(MPI_Type_commit(&handle));
        OK(MPI_Type_free(&moved));
    }
    ~WordType() {
        if (handle != MPI_UINT32_T) MPI_Type_free(&handle);
    }
    WordType(const WordType&) = delete;
    WordType& operator=(const WordType&) = delete;

    const int step, shift; // in words
    MPI_Datatype handle = MPI_UINT32_T;
};

// Memory for such words, with a model of what all of it, gaps and margins included, should hold.
class Shaped {
public:
    Shaped(int count, Spacing spacing)
        : type(spacing),
          origin_(margin + (type.step < 0 ? count : 0)),
          actual_(2 * margin + count * (type.step == 2 ? 2 : 1), 0xdeadbeef),
          expected_(actual_) {}

    void* address() { return &actual_[origin_]; }

    void expect(int first, const Words& words) { store(expected_, first, words); }
    void fill(int first, const Words& words) {
        store(actual_, first, words);
        store(expected_, first, words);
    }
    // For words that the standard leaves undefined.
    void accept(int first, int count) {
        for (int i = first; i < first + count; ++i) expected_[position(i)] = actual_[position(i)];
    }
    bool as_expected() const { return actual_ == expected_; }

    WordType type;

private:
    static constexpr int margin = 8;

    int position(int index) const { return origin_ + type.shift + index * type.step; }
    void store(Words& memory, int first, const Words& words) const {
        Word* to = &memory[position(first)];
        const Word* from = words.data();
        for (int i = 0, count = static_cast<int>(words.size()); i < count; ++i) to[i * type.step] = from[i];
    }

    int origin_;
    Words actual_, expected_;
};

} // namespace shunt::test
