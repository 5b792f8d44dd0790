// The predefined datatypes. Fortran's have the sizes that compilers give them by default.
#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <tuple>

#include "mpi/datatype/calls.hpp"

namespace shunt::mpi {
namespace {

struct Basic {
    MPI_Datatype handle;
    const char* name;
    Representation representation;
    MPI_Count size, alignment, external_size;
};

struct Pair {
    MPI_Datatype handle;
    const char* name;
    MPI_Datatype value, index;
};

template <class T, int numbers = 1>
Basic basic(MPI_Datatype handle, const char* name, Representation representation,
            MPI_Count external_size = numbers * sizeof(T)) {
    return {handle, name, representation, numbers * sizeof(T), alignof(T), external_size};
}

struct alignas(16) SixteenBytes {
    std::byte bytes[16];
};

// Where long double is a pair of doubles, as it is on Debian for POWER, so is Fortran's REAL(16).
using LongDouble = std::numeric_limits<long double>;
constexpr bool real16_is_double_double = LongDouble::digits == 106;

#define NAMED(handle) handle, #handle

std::vector<Basic> basic_types() {
    using enum Representation;
    return {
        basic<std::byte>(NAMED(MPI_BYTE), bytes),
        basic<std::byte>(NAMED(MPI_PACKED), bytes),
        basic<char>(NAMED(MPI_CHAR), character),
        basic<wchar_t>(NAMED(MPI_WCHAR), character, 2),
        basic<signed char>(NAMED(MPI_SIGNED_CHAR), signed_integer),
        basic<short>(NAMED(MPI_SHORT), signed_integer),
        basic<int>(NAMED(MPI_INT), signed_integer),
        basic<long>(NAMED(MPI_LONG), signed_integer, 4),
        basic<long long>(NAMED(MPI_LONG_LONG), signed_integer),
        basic<std::int8_t>(NAMED(MPI_INT8_T), signed_integer),
        basic<std::int16_t>(NAMED(MPI_INT16_T), signed_integer),
        basic<std::int32_t>(NAMED(MPI_INT32_T), signed_integer),
        basic<std::int64_t>(NAMED(MPI_INT64_T), signed_integer),
        basic<MPI_Aint>(NAMED(MPI_AINT), signed_integer),
        basic<MPI_Count>(NAMED(MPI_COUNT), signed_integer),
        basic<MPI_Offset>(NAMED(MPI_OFFSET), signed_integer),
        basic<unsigned char>(NAMED(MPI_UNSIGNED_CHAR), unsigned_integer),
        basic<unsigned short>(NAMED(MPI_UNSIGNED_SHORT), unsigned_integer),
        basic<unsigned>(NAMED(MPI_UNSIGNED), unsigned_integer),
        basic<unsigned long>(NAMED(MPI_UNSIGNED_LONG), unsigned_integer, 4),
        basic<unsigned long long>(NAMED(MPI_UNSIGNED_LONG_LONG), unsigned_integer),
        basic<std::uint8_t>(NAMED(MPI_UINT8_T), unsigned_integer),
        basic<std::uint16_t>(NAMED(MPI_UINT16_T), unsigned_integer),
        basic<std::uint32_t>(NAMED(MPI_UINT32_T), unsigned_integer),
        basic<std::uint64_t>(NAMED(MPI_UINT64_T), unsigned_integer),
        basic<bool>(NAMED(MPI_C_BOOL), boolean),
        basic<bool>(NAMED(MPI_CXX_BOOL), boolean),
        basic<float>(NAMED(MPI_FLOAT), real),
        basic<double>(NAMED(MPI_DOUBLE), real),
        basic<long double>(NAMED(MPI_LONG_DOUBLE), long_real, 16),
        basic<float, 2>(NAMED(MPI_C_FLOAT_COMPLEX), complex),
        basic<float, 2>(NAMED(MPI_CXX_FLOAT_COMPLEX), complex),
        basic<double, 2>(NAMED(MPI_C_DOUBLE_COMPLEX), complex),
        basic<double, 2>(NAMED(MPI_CXX_DOUBLE_COMPLEX), complex),
        basic<long double, 2>(NAMED(MPI_C_LONG_DOUBLE_COMPLEX), long_complex, 32),
        basic<long double, 2>(NAMED(MPI_CXX_LONG_DOUBLE_COMPLEX), long_complex, 32),

        basic<char>(NAMED(MPI_CHARACTER), character),
        basic<int>(NAMED(MPI_LOGICAL), boolean),
        basic<std::int8_t>(NAMED(MPI_LOGICAL1), boolean),
        basic<std::int16_t>(NAMED(MPI_LOGICAL2), boolean),
        basic<std::int32_t>(NAMED(MPI_LOGICAL4), boolean),
        basic<std::int64_t>(NAMED(MPI_LOGICAL8), boolean),
        basic<SixteenBytes>(NAMED(MPI_LOGICAL16), boolean),
        basic<int>(NAMED(MPI_INTEGER), signed_integer),
        basic<std::int8_t>(NAMED(MPI_INTEGER1), signed_integer),
        basic<std::int16_t>(NAMED(MPI_INTEGER2), signed_integer),
        basic<std::int32_t>(NAMED(MPI_INTEGER4), signed_integer),
        basic<std::int64_t>(NAMED(MPI_INTEGER8), signed_integer),
        basic<SixteenBytes>(NAMED(MPI_INTEGER16), signed_integer),
        basic<float>(NAMED(MPI_REAL), real),
        basic<double>(NAMED(MPI_DOUBLE_PRECISION), real),
        basic<std::int16_t>(NAMED(MPI_REAL2), real),
        basic<float>(NAMED(MPI_REAL4), real),
        basic<double>(NAMED(MPI_REAL8), real),
        basic<SixteenBytes>(NAMED(MPI_REAL16), real16_is_double_double ? long_real : real),
        basic<float, 2>(NAMED(MPI_COMPLEX), complex),
        basic<double, 2>(NAMED(MPI_DOUBLE_COMPLEX), complex),
        basic<std::int16_t, 2>(NAMED(MPI_COMPLEX4), complex),
        basic<float, 2>(NAMED(MPI_COMPLEX8), complex),
        basic<double, 2>(NAMED(MPI_COMPLEX16), complex),
        basic<SixteenBytes, 2>(NAMED(MPI_COMPLEX32), real16_is_double_double ? long_complex : complex),
        // Extensions that only other ABIs have. Their abi.values files give these numbers.
        basic<std::int16_t>(handle_numbered<MPI_Datatype>(0x3f0), "MPIX_C_FLOAT16", real),
        basic<std::int16_t, 2>(handle_numbered<MPI_Datatype>(0x3f1), "MPIX_C_SHORT_FLOAT_COMPLEX", complex),
        basic<std::int16_t, 2>(handle_numbered<MPI_Datatype>(0x3f2), "MPIX_CXX_SHORT_FLOAT_COMPLEX", complex),
    };
}

std::vector<Pair> pair_types() {
    return {
        {NAMED(MPI_SHORT_INT), MPI_SHORT, MPI_INT},
        {NAMED(MPI_2INT), MPI_INT, MPI_INT},
        {NAMED(MPI_LONG_INT), MPI_LONG, MPI_INT},
        {NAMED(MPI_FLOAT_INT), MPI_FLOAT, MPI_INT},
        {NAMED(MPI_DOUBLE_INT), MPI_DOUBLE, MPI_INT},
        {NAMED(MPI_LONG_DOUBLE_INT), MPI_LONG_DOUBLE, MPI_INT},
        {NAMED(MPI_2INTEGER), MPI_INTEGER, MPI_INTEGER},
        {NAMED(MPI_2REAL), MPI_REAL, MPI_REAL},
        {NAMED(MPI_2DOUBLE_PRECISION), MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION},
    };
}

#undef NAMED

Datatype::Details& predefine(MPI_Datatype handle, const char* name, Shape shape, Representation representation) {
    Datatype& type = (new Datatype(std::move(shape), nullptr, representation))->predefine(handle);
    type.commit();
    type.details().name.set(name);
    return type.details();
}

void predefine_pair(const Pair& pair) {
    const Datatype &value = Datatype::from(pair.value), &index = Datatype::from(pair.index);
    const Recipe as_struct{
        MPI_COMBINER_STRUCT, false, {2, 1, 1, 0, std::max(value.size(), index.size())}, {value, index}};
    const Shape shape = build_shape(as_struct, [](const Datatype& type) -> const Shape& { return type.shape(); });
    Datatype::Details& details = predefine(pair.handle, pair.name, shape, Representation::value_with_index);
    details.signature = {{&value, 1}, {&index, 1}};
    details.basic_elements = 2;
    details.external_size = value.details().external_size + index.details().external_size;
}

// Ahead of other static initialisers, which may refer to datatypes.
[[gnu::constructor(101)]] void predefine_datatypes() {
    for (const Basic& type : basic_types()) {
        Datatype::Details& details =
            predefine(type.handle, type.name, {Layout::bytes(type.size), 0, type.alignment}, type.representation);
        details.basic_elements = 1;
        details.external_size = type.external_size;
    }
    for (const Pair& pair : pair_types()) predefine_pair(pair);
}

// The same arguments always give the same handle, which is never freed.
MPI_Datatype unnamed_type(int combiner, const std::vector<MPI_Count>& numbers, MPI_Datatype equivalent) {
    static auto& known = *new std::map<std::tuple<int, MPI_Count, MPI_Count>, MPI_Datatype>;
    MPI_Datatype& handle = known[{combiner, numbers.front(), numbers.back()}];
    if (handle) return handle;
    const Datatype& named = Datatype::from(equivalent);
    const Ref<Datatype> type = make<Datatype>(named.shape(), &named, named.representation());
    type->commit();
    type->details().recipe = {combiner, false, numbers};
    type->details().basic_elements = 1;
    type->details().external_size = named.details().external_size;
    return handle = type->give_handle();
}

} // namespace

MPI_Datatype type_f90_integer(int range) {
    if (range == MPI_UNDEFINED || range > 38) fail(MPI_ERR_ARG, "no integer has a range of %d; the most is 38", range);
    const int size = range <= 2 ? 1 : range <= 4 ? 2 : range <= 9 ? 4 : range <= 18 ? 8 : 16;
    return unnamed_type(MPI_COMBINER_F90_INTEGER, {range}, type_match_size(MPI_TYPECLASS_INTEGER, size));
}

// MPI_UNDEFINED is negative, and so asks for nothing.
MPI_Datatype type_f90_floating(int combiner, int precision, int range) {
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED) fail(MPI_ERR_ARG, "p and r are both MPI_UNDEFINED");
    constexpr int most_precision = real16_is_double_double ? 31 : 33, most_range = real16_is_double_double ? 291 : 4931;
    const int size = precision <= 6 && range <= 37 ? 4 : precision <= 15 && range <= 307 ? 8 : 16;
    if (size == 16 && (precision > most_precision || range > most_range)) {
        fail(MPI_ERR_ARG, "no real has a precision of %d and a range of %d; the longest has %d and %d", precision,
             range, most_precision, most_range);
    }
    const bool real = combiner == MPI_COMBINER_F90_REAL;
    // Where long double is x87's extended format, selected_real_kind prefers it to the quadruple one of the same size.
    if (size == 16 && LongDouble::digits == 64 && precision <= LongDouble::digits10)
        return unnamed_type(combiner, {precision, range}, real ? MPI_LONG_DOUBLE : MPI_C_LONG_DOUBLE_COMPLEX);
    return unnamed_type(
        combiner, {precision, range},
        real ? type_match_size(MPI_TYPECLASS_REAL, size) : type_match_size(MPI_TYPECLASS_COMPLEX, 2 * size));
}

MPI_Datatype type_match_size(int type_class, int size) {
    std::vector<MPI_Datatype> candidates;
    if (type_class == MPI_TYPECLASS_INTEGER)
        candidates = {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16};
    else if (type_class == MPI_TYPECLASS_REAL)
        candidates = {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16};
    else if (type_class == MPI_TYPECLASS_COMPLEX)
        candidates = {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32};
    else
        fail(MPI_ERR_ARG, "the class is %d, which is no MPI_TYPECLASS_ constant", type_class);
    for (MPI_Datatype candidate : candidates)
        if (Datatype::from(candidate).size() == size) return candidate;
    fail(MPI_ERR_ARG, "no datatype of that class has %d bytes", size);
}

MPI_Datatype type_value_index(const Datatype& value, const Datatype& index) {
    for (const Pair& pair : pair_types())
        if (pair.value == value.handle() && pair.index == index.handle()) return pair.handle;
    return MPI_DATATYPE_NULL;
}

} // namespace shunt::mpi
