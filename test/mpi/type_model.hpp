// Random datatypes, each beside the type map that the standard's definitions give it.
#pragma once

#include <mpi.h>

#include <random>
#include <string>
#include <utility>
#include <vector>

namespace shunt::test {

// Owns a derived datatype, which it commits.
class Type {
public:
    explicit Type(MPI_Datatype handle);
    Type(Type&& other) noexcept : handle_(std::exchange(other.handle_, MPI_DATATYPE_NULL)) {}
    ~Type();
    operator MPI_Datatype() const { return handle_; }

private:
    MPI_Datatype handle_;
};

// For example, made_by(MPI_Type_contiguous, 3, MPI_INT).
template <class Constructor, class... Arguments>
Type made_by(Constructor constructor, const Arguments&... arguments) {
    MPI_Datatype handle = MPI_DATATYPE_NULL;
    constructor(arguments..., &handle); // after a failure, committing fails
    return Type(handle);
}

struct TypeMap {
    struct Entry {
        MPI_Count displacement;
        int size;
        int alignment = size;
    };

    void add(MPI_Count displacement, const TypeMap& other, MPI_Count count = 1);
    MPI_Count size() const;
    MPI_Count true_lower() const;
    MPI_Count true_upper() const;
    MPI_Count lower() const;
    MPI_Count extent() const;
    // The displacement of each byte of an array, in packed order.
    std::vector<MPI_Count> bytes(MPI_Count count) const;

    std::vector<Entry> entries;
    std::vector<MPI_Count> lower_markers, upper_markers;
};

struct ModelledType {
    Type type;
    TypeMap map;
    std::string text; // how it was made
};

class RandomTypes {
public:
    // Libraries differ from the standard, and from one another, in the bounds that they give to odd types. Tame types
    // avoid those: they are never empty, and a resize fixes their bounds at each level.
    RandomTypes(unsigned seed, bool tame) : random_(seed), tame_(tame) {}

    int between(int low, int high) { return low + static_cast<int>(random_() % static_cast<unsigned>(high - low + 1)); }
    ModelledType make(int depth);

private:
    int some(int most) { return !tame_ && between(0, 11) == 0 ? 0 : between(1, most); }
    ModelledType basic();
    ModelledType strided(const ModelledType& old);
    ModelledType listed(const ModelledType& old);
    ModelledType structure(const ModelledType& first, const ModelledType& second);
    ModelledType subarray(const ModelledType& old);
    ModelledType distributed(const ModelledType& old);
    ModelledType resized(const ModelledType& old);
    ModelledType any_of(const ModelledType& old, int depth);

    std::mt19937 random_;
    bool tame_;
};

} // namespace shunt::test
