// The predefined reductions. Each is compiled for the 16-byte vectors that every target has and, on x86-64, for AVX2
// as well. Both do the same arithmetic on each element, so hosts with different processors agree on the bits.
#include <cstring>
#include <type_traits>

#include "framework/op/reducer.hpp"

namespace shunt {

namespace {

// Each works on a number or on a vector of them, and leaves its result in `a`. Vectors go by reference because their
// calling convention depends on the instruction set.
#define SHUNT_OPERATOR(Name, expression)                             \
    struct Name {                                                    \
        template <class T>                                           \
        [[gnu::always_inline]] static void apply(T& a, const T& b) { \
            a = expression;                                          \
        }                                                            \
    }

SHUNT_OPERATOR(Sum, a + b);
SHUNT_OPERATOR(Minimum, b < a ? b : a);
SHUNT_OPERATOR(Maximum, b > a ? b : a);
SHUNT_OPERATOR(BitAnd, (a & b));
SHUNT_OPERATOR(BitOr, a | b);
SHUNT_OPERATOR(BitXor, a ^ b);
// A comparison of vectors gives -1 for true.
SHUNT_OPERATOR(LogicalAnd, (T)((a != 0) & (b != 0)) & 1);
SHUNT_OPERATOR(LogicalOr, (T)((a | b) != 0) & 1);
SHUNT_OPERATOR(LogicalXor, (T)((a != 0) ^ (b != 0)) & 1);
SHUNT_OPERATOR(ComplexProduct, (T{static_cast<decltype(a.real)>(a.real * b.real - a.imaginary * b.imaginary),
                                  static_cast<decltype(a.real)>(a.real* b.imaginary + a.imaginary * b.real)}));

struct Product {
    template <class T>
    [[gnu::always_inline]] static void apply(T& a, const T& b) {
        if constexpr (std::is_same_v<T, std::uint16_t>)
            a = unsigned{a} * b; // as ints, they could overflow
        else
            a = a * b;
    }
};

template <class T>
struct Complex {
    T real, imaginary;
};

template <class Op, class T>
[[gnu::always_inline]] inline void apply_at(const std::byte* left, const std::byte* right, std::byte* out,
                                            std::uint64_t offset) {
    T a, b;
    std::memcpy(&a, left + offset, sizeof a);
    std::memcpy(&b, right + offset, sizeof b);
    Op::apply(a, b);
    std::memcpy(out + offset, &a, sizeof a);
}

template <class Op, class T>
void one_by_one(const std::byte* left, const std::byte* right, std::byte* out, std::uint64_t count) {
    for (std::uint64_t i = 0; i < count; ++i) apply_at<Op, T>(left, right, out, i * sizeof(T));
}

template <class Op, class T, std::size_t width>
[[gnu::always_inline]] inline void by_vectors(const std::byte* left, const std::byte* right, std::byte* out,
                                              std::uint64_t count) {
    typedef T Vector __attribute__((vector_size(width)));
    const std::uint64_t bytes = count * sizeof(T);
    std::uint64_t offset = 0;
    for (; offset + width <= bytes; offset += width) apply_at<Op, Vector>(left, right, out, offset);
    for (; offset < bytes; offset += sizeof(T)) apply_at<Op, T>(left, right, out, offset);
}

template <class Op, class T>
void portable(const std::byte* left, const std::byte* right, std::byte* out, std::uint64_t count) {
    by_vectors<Op, T, 16>(left, right, out, count);
}

#ifdef __x86_64__
template <class Op, class T>
[[gnu::target("avx2")]] void with_avx2(const std::byte* left, const std::byte* right, std::byte* out,
                                       std::uint64_t count) {
    by_vectors<Op, T, 32>(left, right, out, count);
}
#endif

template <class Op, class T>
Kernel best() {
    if constexpr (sizeof(T) > 8 || !std::is_arithmetic_v<T> || std::is_same_v<T, long double>) {
        return one_by_one<Op, T>;
    } else {
#ifdef __x86_64__
        if (__builtin_cpu_supports("avx2")) return with_avx2<Op, T>;
#endif
        return portable<Op, T>;
    }
}

// Only comparisons depend on the sign. The rest is done unsigned, where overflow wraps.
template <class T, class Unsigned>
Kernel for_integers(Operator op) {
    switch (op) {
    case Operator::sum: return best<Sum, Unsigned>();
    case Operator::product: return best<Product, Unsigned>();
    case Operator::minimum: return best<Minimum, T>();
    case Operator::maximum: return best<Maximum, T>();
    case Operator::bit_and: return best<BitAnd, Unsigned>();
    case Operator::bit_or: return best<BitOr, Unsigned>();
    case Operator::bit_xor: return best<BitXor, Unsigned>();
    case Operator::logical_and: return best<LogicalAnd, Unsigned>();
    case Operator::logical_or: return best<LogicalOr, Unsigned>();
    case Operator::logical_xor: return best<LogicalXor, Unsigned>();
    default: return nullptr;
    }
}

template <class T>
Kernel for_reals(Operator op) {
    switch (op) {
    case Operator::sum: return best<Sum, T>();
    case Operator::product: return best<Product, T>();
    case Operator::minimum: return best<Minimum, T>();
    case Operator::maximum: return best<Maximum, T>();
    default: return nullptr;
    }
}

template <class T>
void complex_sum(const std::byte* left, const std::byte* right, std::byte* out, std::uint64_t count) {
    best<Sum, T>()(left, right, out, 2 * count);
}

template <class T>
Kernel for_complex(Operator op) {
    if (op == Operator::sum) return complex_sum<T>;
    return op == Operator::product ? one_by_one<ComplexProduct, Complex<T>> : nullptr;
}

// Member by member, because the padding of a pair is not ours to touch, and the last one's need not exist.
template <class Value, class Index, bool maximum, bool packed>
void locate(const std::byte* left, const std::byte* right, std::byte* out, std::uint64_t count) {
    struct Pair {
        Value value;
        Index index;
    };
    constexpr std::size_t index_at = packed ? sizeof(Value) : offsetof(Pair, index);
    constexpr std::size_t stride = packed ? sizeof(Value) + sizeof(Index) : sizeof(Pair);
    const auto load = [](const std::byte* from) {
        Pair pair;
        std::memcpy(&pair.value, from, sizeof(Value));
        std::memcpy(&pair.index, from + index_at, sizeof(Index));
        return pair;
    };
    for (std::uint64_t offset = 0; offset < count * stride; offset += stride) {
        const Pair a = load(left + offset), b = load(right + offset);
        const bool better = maximum ? b.value > a.value : b.value < a.value;
        const Pair& winner = better || (b.value == a.value && b.index < a.index) ? b : a;
        std::memcpy(out + offset, &winner.value, sizeof(Value));
        std::memcpy(out + offset + index_at, &winner.index, sizeof(Index));
    }
}

template <class Value, class Index = int, bool packed = false>
Kernel for_pairs(Operator op) {
    if (op == Operator::minimum_location) return locate<Value, Index, false, packed>;
    return op == Operator::maximum_location ? locate<Value, Index, true, packed> : nullptr;
}

#if defined(__FLT16_MAX__) && defined(__x86_64__)
#define SHUNT_HALF _Float16
#elif defined(__ARM_FP16_FORMAT_IEEE)
#define SHUNT_HALF __fp16
#endif

#if __LDBL_MANT_DIG__ == 113
#define SHUNT_QUAD long double
#elif defined(__SIZEOF_FLOAT128__)
#define SHUNT_QUAD __float128
#endif

Kernel choose(Operator op, Number number) {
    switch (number) {
    case Number::int8: return for_integers<std::int8_t, std::uint8_t>(op);
    case Number::int16: return for_integers<std::int16_t, std::uint16_t>(op);
    case Number::int32: return for_integers<std::int32_t, std::uint32_t>(op);
    case Number::int64: return for_integers<std::int64_t, std::uint64_t>(op);
    case Number::uint8: return for_integers<std::uint8_t, std::uint8_t>(op);
    case Number::uint16: return for_integers<std::uint16_t, std::uint16_t>(op);
    case Number::uint32: return for_integers<std::uint32_t, std::uint32_t>(op);
    case Number::uint64: return for_integers<std::uint64_t, std::uint64_t>(op);
    case Number::float32: return for_reals<float>(op);
    case Number::float64: return for_reals<double>(op);
    case Number::long_double: return for_reals<long double>(op);
    case Number::complex_float32: return for_complex<float>(op);
    case Number::complex_float64: return for_complex<double>(op);
    case Number::complex_long_double: return for_complex<long double>(op);
    case Number::short_int: return for_pairs<short>(op);
    case Number::int_int: return for_pairs<int>(op);
    case Number::long_int: return for_pairs<long>(op);
    case Number::float_int: return for_pairs<float>(op);
    case Number::double_int: return for_pairs<double>(op);
    case Number::long_double_int: return for_pairs<long double>(op);
    case Number::float_float: return for_pairs<float, float>(op);
    case Number::double_double: return for_pairs<double, double>(op);
#ifdef __SIZEOF_INT128__
    case Number::int128: return for_integers<__int128_t, __uint128_t>(op);
#endif
#ifdef SHUNT_HALF
    case Number::float16: return for_reals<SHUNT_HALF>(op);
    case Number::complex_float16: return for_complex<SHUNT_HALF>(op);
#endif
#ifdef SHUNT_QUAD
    case Number::float128: return for_reals<SHUNT_QUAD>(op);
    case Number::complex_float128: return for_complex<SHUNT_QUAD>(op);
#endif
    default: return nullptr;
    }
}

struct Table {
    static constexpr int operators = static_cast<int>(Operator::count), numbers = static_cast<int>(Number::count);

    Table() {
        for (int op = 0; op < operators; ++op) {
            for (int number = 0; number < numbers; ++number)
                kernels[op][number] = choose(static_cast<Operator>(op), static_cast<Number>(number));
        }
    }

    Kernel kernels[operators][numbers];
};

} // namespace

Kernel find_kernel(Operator op, Number number) {
    static const Table table;
    if (op >= Operator::count || number >= Number::count) return nullptr;
    return table.kernels[static_cast<int>(op)][static_cast<int>(number)];
}

Kernel find_packed_kernel(Operator op, Number number) {
    switch (number) {
    case Number::short_int: return for_pairs<short, int, true>(op);
    case Number::long_int: return for_pairs<long, int, true>(op);
    case Number::double_int: return for_pairs<double, int, true>(op);
    case Number::long_double_int: return for_pairs<long double, int, true>(op);
    default: return find_kernel(op, number);
    }
}

std::size_t packed_size(Number number) {
    constexpr std::size_t wide = sizeof(long double);
    // clang-format off
    static constexpr std::size_t sizes[] = {
        1, 2, 4, 8, 16,                                // signed
        1, 2, 4, 8,                                    // unsigned
        2, 4, 8, 16, wide,                             // real
        4, 8, 16, 32, 2 * wide,                        // complex
        6, 8, sizeof(long) + 4, 8, 12, wide + 4, 8, 16 // pairs
    };
    // clang-format on
    static_assert(std::extent_v<decltype(sizes)> == Table::numbers);
    return sizes[static_cast<int>(number)];
}

} // namespace shunt
