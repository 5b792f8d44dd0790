// What a datatype remembers beyond its shape.
#pragma once

#include <memory>
#include <vector>

#include "mpi/arguments.hpp"
#include "mpi/attributes.hpp"
#include "mpi/datatype.hpp"

namespace shunt::mpi {

// The call that made a type.
struct Recipe {
    int combiner = MPI_COMBINER_NAMED;
    bool large = false;                  // it was the large-count form
    std::vector<MPI_Count> numbers = {}; // the arguments other than types, in order
    std::vector<Ref<const Datatype>> types = {};
};

// A stretch of a type signature. The recipe keeps its type alive.
struct Part {
    const Datatype* type;
    MPI_Count count;
};

struct Datatype::Details {
    Recipe recipe;
    std::vector<Part> signature; // empty for a basic type, and for one with no data
    MPI_Count basic_elements = 0;
    MPI_Count external_size = 0;                 // in external32
    std::unique_ptr<const Shape> external_shape; // made when first needed
    Name name;
    Attributes attributes;
    Datatype* next_to_destroy = nullptr;
};

// The recipe's arguments have been checked. Fails if the type would be too large.
Ref<Datatype> derive_datatype(Recipe recipe);

// A handle for the user to an equivalent type, or to the same one if it is predefined.
MPI_Datatype give_equivalent(const Datatype& type);

using ShapeOf = const Shape& (*)(const Datatype&);
// Throws Error if the type would be too large.
Shape build_shape(const Recipe& recipe, ShapeOf shape_of);

// The shape that a type has in a file in external32. Displacements that were given in bytes stay as they are.
const Shape& external_shape(const Datatype& type);

} // namespace shunt::mpi
