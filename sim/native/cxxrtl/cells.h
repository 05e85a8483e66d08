// Yosys's cells. Y is the width of the result; the suffix says which operands are signed.
#pragma once

namespace cxxrtl_yosys {

using namespace cxxrtl;

#define UNARY template <size_t Y, size_t A> CXXRTL_INLINE value<Y>
#define BINARY template <size_t Y, size_t A, size_t B> CXXRTL_INLINE value<Y>
#define OPERANDS (const value<A> &a, const value<B> &b)

#define BITWISE(name, formula)                                                                       \
    template <size_t Y, size_t A, size_t B, size_t... Chunk>                                         \
    CXXRTL_INLINE value<Y> name(const value<A> &a, const value<B> &b, std::index_sequence<Chunk...>) { \
        return value<Y>::of((a.template window<64 * Chunk>() formula b.template window<64 * Chunk>())...); \
    }                                                                                                \
    BINARY name OPERANDS { return name<Y>(a, b, typename value<Y>::each_chunk()); }
BITWISE(and_uu, &)
BITWISE(or_uu, |)
BITWISE(xor_uu, ^)

#define ARITHMETIC(name, formula)                                                                    \
    BINARY name##_uu OPERANDS {                                                                      \
        return value<Y>::of_number(a.template get<number<Y>>() formula b.template get<number<Y>>()); \
    }                                                                                                \
    BINARY name##_ss OPERANDS {                                                                      \
        return value<Y>::of_number(a.template get_signed<number<Y>>() formula b.template get_signed<number<Y>>()); \
    }
ARITHMETIC(add, +)
ARITHMETIC(sub, -)
ARITHMETIC(mul, *)

#define ORDER(name, formula)                                                                         \
    BINARY name##_uu OPERANDS {                                                                      \
        static_assert(A <= 128 && B <= 128);                                                         \
        return value<Y>::of(a.template get<number<A>>() formula b.template get<number<B>>());        \
    }                                                                                                \
    BINARY name##_ss OPERANDS {                                                                      \
        static_assert(A <= 64 && B <= 64);                                                           \
        return value<Y>::of(int64_t(a.template get_signed<uint64_t>()) formula int64_t(b.template get_signed<uint64_t>())); \
    }
ORDER(lt, <)
ORDER(le, <=)
ORDER(gt, >)
ORDER(ge, >=)

BINARY ne_uu OPERANDS { return value<Y>::of(bool(xor_uu<std::max(A, B)>(a, b))); }
BINARY eq_uu OPERANDS { return value<Y>::of(!xor_uu<std::max(A, B)>(a, b)); }

UNARY not_u(const value<A> &a) { return xor_uu<Y>(a, value<1>{1u}.repeat<Y>()); }
UNARY neg_u(const value<A> &a) { return sub_uu<Y>(value<1>{}, a); }
UNARY neg_s(const value<A> &a) { return sub_ss<Y>(value<1>{}, a); }
UNARY reduce_or(const value<A> &a) { return value<Y>::of(bool(a)); }
UNARY reduce_bool(const value<A> &a) { return value<Y>::of(bool(a)); }
UNARY logic_not(const value<A> &a) { return value<Y>::of(!a); }
UNARY reduce_and(const value<A> &a) { return logic_not<Y>(not_u<A>(a)); }

template <size_t A> CXXRTL_INLINE uint64_t chunk_or_zero(const value<A> &a, uint64_t chunk) {
    return chunk < value<A>::chunks ? a.data[chunk] : 0;
}

// The Y bits of `a` from position `at` on, which may be negative.
template <size_t Y, size_t A> [[gnu::noinline]] value<Y> bits_from(const value<A> a, int64_t at) {
    value<Y> result;
    for (size_t chunk = 0; chunk < value<Y>::chunks; chunk++) {
        const int64_t low = (at >> 6) + int64_t(chunk);
        result.data[chunk] = ((unsigned __int128)chunk_or_zero(a, low + 1) << 64 | chunk_or_zero(a, low)) >> (at & 63);
    }
    return and_uu<Y>(result, value<1>{1u}.repeat<Y>());
}

template <size_t Y, class Number> CXXRTL_INLINE value<Y> shifted_up(Number a, uint64_t places) {
    return value<Y>::of_number(places < Y ? a << places : 0);
}

BINARY shl_su OPERANDS {
    static_assert(B < 64);
    return shifted_up<Y>(a.template get_signed<number<Y>>(), b.data[0]);
}

BINARY shl_uu OPERANDS {
    static_assert(B < 64);
    if constexpr (Y <= 128)
        return shifted_up<Y>(a.template get<number<Y>>(), b.data[0]);
    else
        return bits_from<Y>(a, -int64_t(b.data[0]));
}

BINARY shr_uu OPERANDS {
    static_assert(B < 64);
    if constexpr (A <= 128 && Y <= 128)
        return value<Y>::of_number(b.data[0] < A ? a.template get<number<A>>() >> b.data[0] : 0);
    else
        return bits_from<Y>(a, b.data[0]);
}

BINARY shift_uu OPERANDS { return shr_uu<Y>(a, b); }

struct memory_index {
    bool valid;
    size_t index;

    template <size_t A>
    CXXRTL_INLINE memory_index(const value<A> &address, size_t first, size_t depth)
        : valid(address.data[0] - first < depth), index(address.data[0] - first) {}
};

#undef UNARY
#undef BINARY
#undef OPERANDS
#undef BITWISE
#undef ARITHMETIC
#undef ORDER

}  // namespace cxxrtl_yosys
