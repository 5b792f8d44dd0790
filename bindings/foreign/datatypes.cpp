// The datatype functions whose translation the description does not tell, and those that MPI 3.0 removed.
#include <optional>
#include <vector>

#include "bindings/foreign/arguments.hpp"
#include "bindings/foreign/entry.hpp"

namespace shunt::foreign {
namespace {

using Datatype = kind::datatype::Theirs;
const auto& call = shunt_mpi_functions;

bool is_marker(MPI_Datatype type) {
    return mpi::number_of(type) == lower_bound_marker || mpi::number_of(type) == upper_bound_marker;
}

// MPI_LB and MPI_UB are blocks that only set a bound, as MPI_Type_create_resized does today.
int struct_with_markers(int count, const int* lengths, const MPI_Aint* places, const MPI_Datatype* types,
                        MPI_Datatype* result) {
    std::vector<int> kept_lengths(lengths, lengths + count);
    std::vector<MPI_Datatype> kept_types(types, types + count);
    std::optional<MPI_Aint> lower, upper;
    for (int block = 0; block < count; ++block) {
        if (!is_marker(types[block])) continue;
        kept_lengths[block] = 0;
        kept_types[block] = MPI_BYTE;
        if (lengths[block] == 0) continue;
        if (mpi::number_of(types[block]) == lower_bound_marker)
            lower = std::min(lower.value_or(places[block]), places[block]);
        else
            upper = std::max(upper.value_or(places[block]), places[block]);
    }
    MPI_Datatype plain = MPI_DATATYPE_NULL;
    int code = call.Type_create_struct(count, kept_lengths.data(), places, kept_types.data(), &plain);
    if (code != MPI_SUCCESS) return code;
    const mpi::HiddenCalls hidden;
    MPI_Aint start = 0, extent = 0;
    call.Type_get_extent(plain, &start, &extent);
    const MPI_Aint from = lower.value_or(start), to = upper.value_or(start + extent);
    code = call.Type_create_resized(plain, from, to - from, result);
    call.Type_free(&plain);
    return code;
}

int translated_contents(int code, Datatype type, int* integers) {
    if (code == MPI_SUCCESS) contents_from_standard(kind::datatype::to_standard(type), integers);
    return result(code);
}

} // namespace

SHUNT_ENTRY(int, Type_create_struct,
            (int count, const int* lengths, const MPI_Aint* places, const Datatype* types, Datatype* newtype)) {
    InArray<kind::datatype> copy(types, count);
    const MPI_Datatype* const standard = copy;
    const bool marked = count > 0 && lengths && places && types && std::any_of(standard, standard + count, is_marker);
    const auto create = marked ? struct_with_markers : call.Type_create_struct;
    return result(create(count, lengths, places, standard, Out<kind::datatype>(newtype)));
}

SHUNT_ENTRY(int, Type_get_contents,
            (Datatype type, int max_integers, int max_addresses, int max_types, int* integers, MPI_Aint* addresses,
             Datatype* types)) {
    const int code = call.Type_get_contents(kind::datatype::to_standard(type), max_integers, max_addresses, max_types,
                                            integers, addresses, OutArray<kind::datatype>(types, max_types));
    return translated_contents(code, type, integers);
}

SHUNT_ENTRY(int, Type_get_contents_c,
            (Datatype type, MPI_Count max_integers, MPI_Count max_addresses, MPI_Count max_counts, MPI_Count max_types,
             int* integers, MPI_Aint* addresses, MPI_Count* counts, Datatype* types)) {
    const int code =
        call.Type_get_contents_c(kind::datatype::to_standard(type), max_integers, max_addresses, max_counts, max_types,
                                 integers, addresses, counts, OutArray<kind::datatype>(types, max_types));
    return translated_contents(code, type, integers);
}

SHUNT_ENTRY(int, Type_extent, (Datatype type, MPI_Aint* extent)) {
    MPI_Aint lower = 0;
    return result(call.Type_get_extent(kind::datatype::to_standard(type), &lower, extent));
}

SHUNT_ENTRY(int, Type_lb, (Datatype type, MPI_Aint* lower)) {
    MPI_Aint extent = 0;
    return result(call.Type_get_extent(kind::datatype::to_standard(type), lower, &extent));
}

SHUNT_ENTRY(int, Type_ub, (Datatype type, MPI_Aint* upper)) {
    MPI_Aint lower = 0;
    const int code = call.Type_get_extent(kind::datatype::to_standard(type), &lower, upper);
    if (code == MPI_SUCCESS) *upper += lower;
    return result(code);
}

} // namespace shunt::foreign
