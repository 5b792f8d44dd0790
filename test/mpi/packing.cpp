#include <cfloat>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <numeric>

#include "test/mpi/harness.hpp"
#include "test/mpi/type_model.hpp"

using namespace shunt::test;

namespace {

// A value's external32 form in hexadecimal, having checked that the value comes back from it.
template <class T>
std::string external(T value, MPI_Datatype type) {
    unsigned char packed[64];
    MPI_Aint length = 0, size = 0, position = 0;
    OK(MPI_Pack_external("external32", &value, 1, type, packed, sizeof packed, &length));
    OK(MPI_Pack_external_size("external32", 1, type, &size));
    CHECK(size == length);
    T back{};
    OK(MPI_Unpack_external("external32", packed, length, &position, &back, 1, type));
    CHECK(position == length);
    CHECK((back == value));
    std::string text;
    for (MPI_Aint i = 0; i < length; ++i)
        text += {"0123456789abcdef"[packed[i] / 16], "0123456789abcdef"[packed[i] % 16]};
    return text;
}

} // namespace

TEST_CASE("several things packed in one buffer unpack in turn", "[packing]") {
    const int numbers[] = {1, 2, 3, 4, rank_in()};
    const double real = 2.5;
    const Type alternate = made_by(MPI_Type_vector, 3, 1, 2, MPI_INT);
    int for_numbers = 0, position = 0;
    MPI_Count for_real = 0;
    OK(MPI_Pack_size(1, alternate, MPI_COMM_WORLD, &for_numbers));
    OK(MPI_Pack_size_c(1, MPI_DOUBLE, MPI_COMM_WORLD, &for_real));
    std::vector<char> packed(for_numbers + for_real);
    const int size = static_cast<int>(packed.size());
    OK(MPI_Pack(numbers, 1, alternate, packed.data(), size, &position, MPI_COMM_WORLD));
    OK(MPI_Pack(&real, 1, MPI_DOUBLE, packed.data(), size, &position, MPI_COMM_WORLD));
    OK(MPI_Sendrecv_replace(packed.data(), position, MPI_PACKED, next_rank(), 0, previous_rank(), 0, MPI_COMM_WORLD,
                            MPI_STATUS_IGNORE));

    std::vector<int> got(3);
    double got_real = 0;
    MPI_Count at = 0;
    OK(MPI_Unpack_c(packed.data(), size, &at, got.data(), 3, MPI_INT, MPI_COMM_WORLD));
    OK(MPI_Unpack_c(packed.data(), size, &at, &got_real, 1, MPI_DOUBLE, MPI_COMM_WORLD));
    CHECK(got == std::vector{1, 3, previous_rank()});
    CHECK(got_real == real);
    CHECK(at == position);
}

TEST_CASE("external32 is big-endian", "[packing][once]") {
    CHECK(external('A', MPI_CHAR) == "41");
    CHECK(external<short>(-2, MPI_SHORT) == "fffe");
    CHECK(external(0x01020304, MPI_INT) == "01020304");
    CHECK(external(0x0102030405060708LL, MPI_LONG_LONG) == "0102030405060708");
    CHECK(external(-1.5, MPI_DOUBLE) == "bff8000000000000");
    CHECK(external(std::complex<float>(1, -2), MPI_C_FLOAT_COMPLEX) == "3f800000c0000000");
}

TEST_CASE("external32 has sizes of its own, and no padding", "[packing][once][shunt]") {
    CHECK(external(-2L, MPI_LONG) == "fffffffe");
    CHECK(external(0xfffffffeUL, MPI_UNSIGNED_LONG) == "fffffffe");
    CHECK(external(L'\xfb01', MPI_WCHAR) == "fb01");
    CHECK(external(true, MPI_C_BOOL) == "01");
    CHECK(external(std::pair<short, int>(1, 2), MPI_SHORT_INT) == "000100000002");
    CHECK(external(std::pair<long, int>(-1, 2), MPI_LONG_INT) == "ffffffff00000002");
}

TEST_CASE("a long double travels as binary128", "[packing][once][shunt]") {
    CHECK(external(1.0L, MPI_LONG_DOUBLE) == "3fff0000000000000000000000000000");
    CHECK(external(-0.0L, MPI_LONG_DOUBLE) == "80000000000000000000000000000000");
    CHECK(external(-6 - 0x1p-50L, MPI_LONG_DOUBLE) == "c0018000000000001000000000000000");
    CHECK(external(HUGE_VALL, MPI_LONG_DOUBLE) == "7fff0000000000000000000000000000");
    if (LDBL_MAX_EXP == 16384) {
        CHECK(external(LDBL_MIN / 2, MPI_LONG_DOUBLE) == "00008000000000000000000000000000");
        CHECK(external(LDBL_MAX, MPI_LONG_DOUBLE).starts_with("7ffeffffffffffffff"));
    }
    CHECK(external(std::complex<long double>(1 + LDBL_EPSILON, 1.0L / 3), MPI_C_LONG_DOUBLE_COMPLEX).size() == 64);
}

TEST_CASE("random datatypes are converted element by element", "[packing][once][shunt]") {
    const std::uint16_t one = 1;
    const bool little_endian = *reinterpret_cast<const char*>(&one) == 1;
    for (unsigned seed = 0; seed < 200; ++seed) {
        RandomTypes random(seed, false);
        const ModelledType made = random.make(random.between(1, 3));
        CAPTURE(seed, made.text);
        TypeMap array;
        array.add(0, made.map, 2);
        const MPI_Count low = std::min<MPI_Count>(array.true_lower(), 0);
        std::vector<std::uint8_t> memory(std::max<MPI_Count>(array.true_upper(), 1) - low), expected;
        std::vector<std::uint8_t> restored = memory, expected_restored = memory;
        std::iota(memory.begin(), memory.end(), 1);
        for (const auto [displacement, size, alignment] : array.entries) {
            for (int i = 0; i < size; ++i) {
                const MPI_Count at = displacement - low + (little_endian ? size - 1 - i : i);
                expected.push_back(expected_restored[at] = memory[at]);
            }
        }
        std::vector<std::uint8_t> packed(expected.size());
        MPI_Count length = 0, position = 0;
        OK(MPI_Pack_external_c("external32", &memory[-low], 2, made.type, packed.data(), array.size(), &length));
        OK(MPI_Unpack_external_c("external32", packed.data(), length, &position, &restored[-low], 2, made.type));
        REQUIRE(packed == expected);
        REQUIRE(restored == expected_restored);
    }
}

TEST_CASE("packing never leaves its buffer", "[packing][once][shunt]") {
    int numbers[2] = {}, position = 1;
    char packed[8];
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack(numbers, 2, MPI_INT, packed, 8, &position, MPI_COMM_WORLD));
    FAILS(MPI_ERR_TRUNCATE, MPI_Unpack(packed, 8, &position, numbers, 2, MPI_INT, MPI_COMM_WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Pack(numbers, 1, MPI_INT, nullptr, 8, &position, MPI_COMM_WORLD));
    CHECK(position == 1);
    position = -1;
    FAILS(MPI_ERR_ARG, MPI_Pack(numbers, 1, MPI_INT, packed, 8, &position, MPI_COMM_WORLD));
    MPI_Aint at = 0;
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack_external("external32", numbers, 2, MPI_INT, packed, 7, &at));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external("native", numbers, 1, MPI_INT, packed, 8, &at));
    OK(MPI_Pack_size(1 << 30, MPI_INT, MPI_COMM_WORLD, &position));
    CHECK(position == MPI_UNDEFINED);
}
