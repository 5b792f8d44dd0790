#include <algorithm>
#include <climits>
#include <complex>
#include <cstdint>
#include <numeric>
#include <set>

#include "test/mpi/harness.hpp"
#include "test/mpi/type_model.hpp"

using namespace shunt::test;

namespace {

using Bytes = std::vector<std::uint8_t>;
using Counts = std::vector<MPI_Count>;

// Size, lower bound, extent, true lower bound and true extent.
Counts measures(MPI_Datatype type) {
    Counts all(5);
    OK(MPI_Type_size_c(type, &all[0]));
    OK(MPI_Type_get_extent_c(type, &all[1], &all[2]));
    OK(MPI_Type_get_true_extent_c(type, &all[3], &all[4]));
    return all;
}

std::string name_of(MPI_Datatype type) {
    char name[MPI_MAX_OBJECT_NAME];
    int length = -1;
    OK(MPI_Type_get_name(type, name, &length));
    return {name, static_cast<std::size_t>(length)};
}

// Room for an array, filled with a pattern.
struct Memory {
    Memory(const Counts& displacements, int pattern) {
        for (const MPI_Count displacement : displacements) low = std::min(low, displacement);
        MPI_Count high = 1;
        for (const MPI_Count displacement : displacements) high = std::max(high, displacement + 1);
        for (MPI_Count i = low; i < high; ++i) bytes.push_back((i - low + pattern) % 251);
    }
    std::uint8_t& at(MPI_Count displacement) { return bytes[displacement - low]; }

    MPI_Count low = 0;
    Bytes bytes;
};

// Receives a message that ends after a random basic element, if the type is one that may be received into.
void check_receiving(const ModelledType& made, int count, bool whole_types, RandomTypes& random) {
    const Counts places = made.map.bytes(count);
    if (places.empty() || std::set(places.begin(), places.end()).size() < places.size()) return;
    const int per_type = static_cast<int>(made.map.entries.size());
    const int elements = whole_types ? random.between(1, count) * per_type : random.between(1, count * per_type);
    Bytes message;
    for (int i = 0; i < elements; ++i) message.resize(message.size() + made.map.entries[i % per_type].size);
    std::iota(message.begin(), message.end(), 100);

    Memory memory(places, 0), expected = memory;
    for (std::size_t i = 0; i < message.size(); ++i) expected.at(places[i]) = message[i];
    MPI_Status status;
    OK(MPI_Sendrecv(message.data(), static_cast<int>(message.size()), MPI_PACKED, next_rank(), 0, &memory.at(0), count,
                    made.type, previous_rank(), 0, MPI_COMM_WORLD, &status));
    REQUIRE(memory.bytes == expected.bytes);
    int whole = 0, basic = 0;
    OK(MPI_Get_count(&status, made.type, &whole));
    OK(MPI_Get_elements(&status, made.type, &basic));
    REQUIRE(whole == (elements % per_type == 0 ? elements / per_type : MPI_UNDEFINED));
    if (!whole_types) REQUIRE(basic == elements); // MPICH cannot count those of some nested types
}

void check_random_types(bool tame) {
    for (unsigned seed = 0; seed < 400; ++seed) {
        RandomTypes random(seed, tame);
        const ModelledType made = random.make(random.between(1, 3));
        const TypeMap& map = made.map;
        CAPTURE(seed, made.text);
        REQUIRE(measures(made.type) ==
                Counts{map.size(), map.lower(), map.extent(), map.true_lower(), map.true_upper() - map.true_lower()});

        const int count = random.between(1, 3);
        const Counts places = map.bytes(count);
        Memory memory(places, 7);
        Bytes expected, packed(places.size()), received(places.size());
        for (const MPI_Count place : places) expected.push_back(memory.at(place));
        int position = 0;
        const int length = static_cast<int>(places.size());
        OK(MPI_Pack(&memory.at(0), count, made.type, packed.data(), length, &position, MPI_COMM_WORLD));
        REQUIRE(position == length);
        REQUIRE(packed == expected);
        OK(MPI_Sendrecv(&memory.at(0), count, made.type, next_rank(), 0, received.data(), length, MPI_PACKED,
                        previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        REQUIRE(received == expected);
        check_receiving(made, count, tame, random);
    }
}

struct Contents {
    explicit Contents(MPI_Datatype type) {
        MPI_Count n[4];
        OK(MPI_Type_get_envelope_c(type, &n[0], &n[1], &n[2], &n[3], &combiner));
        integers.resize(n[0]);
        addresses.resize(n[1]);
        counts.resize(n[2]);
        types.resize(n[3]);
        OK(MPI_Type_get_contents_c(type, n[0], n[1], n[2], n[3], integers.data(), addresses.data(), counts.data(),
                                   types.data()));
    }

    int combiner = 0;
    std::vector<int> integers;
    std::vector<MPI_Aint> addresses;
    Counts counts;
    std::vector<MPI_Datatype> types;
};

void check_contents(MPI_Datatype type, int combiner, const std::vector<int>& integers,
                    const std::vector<MPI_Aint>& addresses, const Counts& counts,
                    const std::vector<MPI_Datatype>& types = {MPI_INT}) {
    const Contents found(type);
    CAPTURE(combiner);
    CHECK(found.combiner == combiner);
    CHECK(found.integers == integers);
    CHECK(found.addresses == addresses);
    CHECK(found.counts == counts);
    CHECK(found.types == types);
}

} // namespace

TEST_CASE("random datatypes agree with their type maps", "[datatypes][once]") {
    check_random_types(true);
}

TEST_CASE("so do those that are empty, unaligned, of negative extent or only partly received",
          "[datatypes][once][shunt]") {
    check_random_types(false);
}

TEST_CASE("a vector whose stride breaks its elements' alignment is not padded", "[datatypes][once]") {
    const Type inner = made_by(MPI_Type_create_hvector, 3, 4, 25, MPI_INT);
    CHECK(measures(inner) == Counts{48, 0, 66, 0, 66});
    CHECK(measures(made_by(MPI_Type_create_hvector, 2, 3, 265, inner)) == Counts{288, 0, 463, 0, 463});
}

TEST_CASE("predefined datatypes have their C types' sizes, and names", "[datatypes][once]") {
    CHECK(measures(MPI_LONG_DOUBLE)[0] == sizeof(long double));
    CHECK(measures(MPI_WCHAR)[0] == sizeof(wchar_t));
    CHECK(measures(MPI_CXX_DOUBLE_COMPLEX)[2] == sizeof(std::complex<double>));
    CHECK(measures(MPI_DOUBLE_INT) == Counts{12, 0, sizeof(std::pair<double, int>), 0, 12});
    CHECK(measures(MPI_SHORT_INT) == Counts{6, 0, 8, 0, 8});
    CHECK(name_of(MPI_UINT16_T) == "MPI_UINT16_T");

    MPI_Datatype pair = MPI_DATATYPE_NULL;
    OK(MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair));
    CHECK(pair == MPI_DOUBLE_INT);
    OK(MPI_Type_get_value_index(MPI_DOUBLE, MPI_FLOAT, &pair));
    CHECK(pair == MPI_DATATYPE_NULL);
}

TEST_CASE("all 70 named datatypes exist, and Fortran's are found by size or precision", "[datatypes][once][shunt]") {
    std::set<std::string> names;
    for (int handle = 0x200, size = 0; handle < 0x300; ++handle)
        if (MPI_Type_size(MPI_Type_fromint(handle), &size) == MPI_SUCCESS)
            names.insert(name_of(MPI_Type_fromint(handle)));
    CHECK(names.size() == 70);

    MPI_Datatype type = MPI_DATATYPE_NULL, again = MPI_DATATYPE_NULL;
    OK(MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type));
    CHECK(type == MPI_COMPLEX16);
    FAILS(MPI_ERR_ARG, MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type));
    OK(MPI_Type_create_f90_integer(10, &type));
    CHECK(measures(type)[0] == 8);
    OK(MPI_Type_create_f90_complex(6, 38, &type));
    CHECK(measures(type)[0] == 16);
    OK(MPI_Type_create_f90_real(6, MPI_UNDEFINED, &type));
    OK(MPI_Type_create_f90_real(6, MPI_UNDEFINED, &again));
    CHECK(type == again);
    CHECK(measures(type)[0] == 4);
    check_contents(type, MPI_COMBINER_F90_REAL, {6, MPI_UNDEFINED}, {}, {}, {});
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_f90_real(34, 1, &type));
}

TEST_CASE("a datatype's contents are its constructor's arguments", "[datatypes][once]") {
    const int lengths[] = {1, 2}, at[] = {4, 8}, sizes[] = {9, 10}, grid[] = {2, 3};
    const int kinds[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
    const MPI_Aint bytes[] = {16, 32};
    const MPI_Count big_lengths[] = {1, 2}, big_at[] = {4, 8}, big_sizes[] = {9, 10};
    const MPI_Datatype types[] = {MPI_INT, MPI_FLOAT};
    constexpr int order = MPI_ORDER_C, cyclic = MPI_DISTRIBUTE_CYCLIC;

    check_contents(made_by(MPI_Type_dup, MPI_INT), MPI_COMBINER_DUP, {}, {}, {});
    check_contents(made_by(MPI_Type_contiguous, 3, MPI_INT), MPI_COMBINER_CONTIGUOUS, {3}, {}, {});
    check_contents(made_by(MPI_Type_vector, 3, 2, 5, MPI_INT), MPI_COMBINER_VECTOR, {3, 2, 5}, {}, {});
    check_contents(made_by(MPI_Type_create_hvector, 3, 2, 40, MPI_INT), MPI_COMBINER_HVECTOR, {3, 2}, {40}, {});
    check_contents(made_by(MPI_Type_indexed, 2, lengths, at, MPI_INT), MPI_COMBINER_INDEXED, {2, 1, 2, 4, 8}, {}, {});
    check_contents(made_by(MPI_Type_create_hindexed, 2, lengths, bytes, MPI_INT), MPI_COMBINER_HINDEXED, {2, 1, 2},
                   {16, 32}, {});
    check_contents(made_by(MPI_Type_create_indexed_block, 2, 3, at, MPI_INT), MPI_COMBINER_INDEXED_BLOCK, {2, 3, 4, 8},
                   {}, {});
    check_contents(made_by(MPI_Type_create_hindexed_block, 2, 3, bytes, MPI_INT), MPI_COMBINER_HINDEXED_BLOCK, {2, 3},
                   {16, 32}, {});
    check_contents(made_by(MPI_Type_create_struct, 2, lengths, bytes, types), MPI_COMBINER_STRUCT, {2, 1, 2}, {16, 32},
                   {}, {MPI_INT, MPI_FLOAT});
    check_contents(made_by(MPI_Type_create_subarray, 2, sizes, lengths, at, order, MPI_INT), MPI_COMBINER_SUBARRAY,
                   {2, 9, 10, 1, 2, 4, 8, order}, {}, {});
    check_contents(made_by(MPI_Type_create_darray, 6, 5, 2, sizes, kinds, lengths, grid, order, MPI_INT),
                   MPI_COMBINER_DARRAY, {6, 5, 2, 9, 10, cyclic, cyclic, 1, 2, 2, 3, order}, {}, {});
    check_contents(made_by(MPI_Type_create_resized, MPI_INT, -4, 12), MPI_COMBINER_RESIZED, {}, {-4, 12}, {});

    check_contents(made_by(MPI_Type_create_hvector_c, 3, 2, 40, MPI_INT), MPI_COMBINER_HVECTOR, {}, {}, {3, 2, 40});
    check_contents(made_by(MPI_Type_create_struct_c, 2, big_lengths, big_at, types), MPI_COMBINER_STRUCT, {}, {},
                   {2, 1, 2, 4, 8}, {MPI_INT, MPI_FLOAT});
    check_contents(made_by(MPI_Type_create_subarray_c, 2, big_sizes, big_lengths, big_at, order, MPI_INT),
                   MPI_COMBINER_SUBARRAY, {2, order}, {}, {9, 10, 1, 2, 4, 8});
    check_contents(made_by(MPI_Type_create_darray_c, 6, 5, 2, big_sizes, kinds, lengths, grid, order, MPI_INT),
                   MPI_COMBINER_DARRAY, {6, 5, 2, cyclic, cyclic, 1, 2, 2, 3, order}, {}, {9, 10});
    check_contents(made_by(MPI_Type_create_resized_c, MPI_INT, -4, 12), MPI_COMBINER_RESIZED, {}, {}, {-4, 12});
}

TEST_CASE("a freed datatype lives on in other types and in requests", "[datatypes]") {
    const Type outer = made_by(MPI_Type_contiguous, 2, made_by(MPI_Type_vector, 3, 1, 2, MPI_INT));
    int lengths[1], combiner = 0, n[3];
    MPI_Datatype inner = MPI_DATATYPE_NULL;
    OK(MPI_Type_get_envelope(outer, &n[0], &n[1], &n[2], &combiner));
    OK(MPI_Type_get_contents(outer, n[0], n[1], n[2], lengths, nullptr, &inner));
    check_contents(Type(inner), MPI_COMBINER_VECTOR, {3, 1, 2}, {}, {});

    constexpr int count = 100000;
    std::vector<int> sent(2 * count), received(3 * count, -1), expected = received;
    std::iota(sent.begin(), sent.end(), 0);
    for (int i = 0; i < count; ++i) expected[3 * i] = 2 * i;
    MPI_Request requests[2];
    OK(MPI_Irecv(received.data(), 1, made_by(MPI_Type_vector, count, 1, 3, MPI_INT), previous_rank(), 0, MPI_COMM_WORLD,
                 &requests[0]));
    OK(MPI_Isend(sent.data(), 1, made_by(MPI_Type_vector, count, 1, 2, MPI_INT), next_rank(), 0, MPI_COMM_WORLD,
                 &requests[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK((received == expected));
}

TEST_CASE("absolute addresses work from MPI_BOTTOM", "[datatypes]") {
    int number = rank_in();
    const std::vector<double> reals(2, number + 0.5);
    const int lengths[] = {1, 2};
    const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE};
    MPI_Aint at[2];
    OK(MPI_Get_address(&number, &at[0]));
    OK(MPI_Get_address(reals.data(), &at[1]));
    CHECK(MPI_Aint_add(at[0], MPI_Aint_diff(at[1], at[0])) == at[1]);
    OK(MPI_Sendrecv_replace(MPI_BOTTOM, 1, made_by(MPI_Type_create_struct, 2, lengths, at, types), next_rank(), 0,
                            previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK(number == previous_rank());
    CHECK(reals[1] == previous_rank() + 0.5);
}

TEST_CASE("sizes and counts beyond an int need the large-count forms", "[datatypes][once]") {
    constexpr MPI_Count many = MPI_Count{1} << 33;
    const Type big = made_by(MPI_Type_vector_c, many, 1, 2, MPI_INT);
    CHECK(measures(big) == Counts{4 * many, 0, 8 * many - 4, 0, 8 * many - 4});
    int small = 0;
    OK(MPI_Type_size(big, &small));
    CHECK(small == MPI_UNDEFINED);

    MPI_Status status{};
    MPI_Count count = 0;
    OK(MPI_Status_set_elements_c(&status, MPI_INT, 3 * many));
    OK(MPI_Get_count_c(&status, big, &count));
    CHECK(count == 3);
    OK(MPI_Get_elements_x(&status, big, &count));
    CHECK(count == 3 * many);
    OK(MPI_Get_count(&status, MPI_INT, &small));
    CHECK(small == MPI_UNDEFINED);
}

TEST_CASE("a status counts basic elements, even of part of a datatype", "[datatypes][once][shunt]") {
    const Type pairs = made_by(MPI_Type_contiguous, 2, MPI_DOUBLE_INT);
    MPI_Status status{};
    int count = 0;
    OK(MPI_Status_set_elements(&status, pairs, 7));
    OK(MPI_Get_count(&status, MPI_BYTE, &count));
    CHECK(count == 3 * 12 + 8);
    OK(MPI_Get_elements(&status, pairs, &count));
    CHECK(count == 7);
    OK(MPI_Get_elements(&status, MPI_DOUBLE, &count));
    CHECK(count == MPI_UNDEFINED);
    OK(MPI_Status_set_elements(&status, MPI_INT, 0));
    OK(MPI_Get_count(&status, made_by(MPI_Type_contiguous, 0, MPI_INT), &count));
    CHECK(count == 0);
}

TEST_CASE("a duplicate has a datatype's attributes but not its name", "[datatypes][once]") {
    int deletions = 0, key = 0, value = 0, found = 0;
    const auto count_deletion = [](MPI_Datatype, int, void*, void* counter) {
        return ++*static_cast<int*>(counter), 0;
    };
    OK(MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &key, &deletions));
    {
        const Type original = made_by(MPI_Type_contiguous, 2, MPI_INT);
        OK(MPI_Type_set_name(original, "two ints"));
        OK(MPI_Type_set_attr(original, key, &value));
        const Type copy = made_by(MPI_Type_dup, original);
        CHECK(name_of(original) == "two ints");
        CHECK(name_of(copy).empty());
        OK(MPI_Type_delete_attr(original, key));
        void* cached = nullptr;
        OK(MPI_Type_get_attr(copy, key, &cached, &found));
        CHECK((found && cached == &value));
        CHECK(deletions == 1);
    }
    CHECK(deletions == 2);
    OK(MPI_Type_free_keyval(&key));
}

TEST_CASE("bad arguments to datatype calls raise errors", "[datatypes][once][shunt]") {
    MPI_Datatype type = MPI_INT;
    const int one[] = {1}, two[] = {2}, five[] = {5}, negative[] = {-1}, block[] = {MPI_DISTRIBUTE_BLOCK};
    const MPI_Aint zero[] = {0};
    const MPI_Datatype null[] = {MPI_DATATYPE_NULL};
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&type));
    FAILS(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(MPI_ERR_TYPE, MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_contiguous(1, MPI_INT, nullptr));
    FAILS(MPI_ERR_ARG, MPI_Type_vector(1, -1, 1, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_indexed(1, negative, one, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_indexed(1, nullptr, one, MPI_INT, &type));
    FAILS(MPI_ERR_TYPE, MPI_Type_create_struct(1, one, zero, null, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_subarray(1, two, two, one, MPI_ORDER_C, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_subarray(1, five, two, one, 0, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_darray(2, 0, 1, five, block, two, two, MPI_ORDER_C, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_darray(3, 0, 1, two, block, two, two, MPI_ORDER_C, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_contiguous_c(INT64_MAX / 2, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_hvector(3, 1, INT64_MIN, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_resized(MPI_INT, INT64_MAX, 1, &type));
    FAILS(MPI_ERR_TYPE, MPI_Type_get_contents(MPI_INT, 0, 0, 0, nullptr, nullptr, nullptr));

    int n[4] = {};
    OK(MPI_Type_contiguous_c(1, MPI_INT, &type));
    FAILS(MPI_ERR_TYPE, MPI_Type_get_envelope(type, &n[0], &n[1], &n[2], &n[3]));
    FAILS(MPI_ERR_ARG, MPI_Type_get_contents_c(type, 0, 0, 0, 0, nullptr, nullptr, nullptr, nullptr));
    FAILS(MPI_ERR_TYPE, MPI_Send(n, 1, type, MPI_PROC_NULL, 0, MPI_COMM_WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Send(nullptr, 1, MPI_INT, 0, 0, MPI_COMM_WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Send_c(n, INT64_MAX / 2, MPI_INT, 0, 0, MPI_COMM_WORLD));
    MPI_Datatype stale = type;
    OK(MPI_Type_free(&type));
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&stale));
}

TEST_CASE("100,000 datatypes, in turn or one within another, leave nothing behind", "[datatypes][once][shunt]") {
    require_no_leak(100000, [] { made_by(MPI_Type_vector, 3, 1, 2, MPI_SHORT_INT); });
    MPI_Datatype type = MPI_DATATYPE_NULL;
    OK(MPI_Type_dup(MPI_INT, &type));
    for (int i = 0; i < 100000; ++i) {
        MPI_Datatype inner = type;
        OK(MPI_Type_contiguous(1, inner, &type));
        OK(MPI_Type_free(&inner));
    }
    CHECK(measures(Type(type)) == Counts{4, 0, 4, 0, 4});
}
