// Lets one header compile both as OpenCL C 1.2 and as C++, so that host and device cannot disagree.
#ifndef GPUAGG_KERNELS_ABI_PORTABLE_H_
#define GPUAGG_KERNELS_ABI_PORTABLE_H_

#ifdef __OPENCL_VERSION__

typedef uchar uint8_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;

#define INLINE static inline __attribute__((always_inline))

#define SHARED_BEGIN
#define SHARED_END
#define SHARED_FUNCTION static inline
// For a large function with several callers, or one whose registers the whole kernel would pay for.
#define SHARED_OUTLINED static __attribute__((noinline, unused))
#define SHARED_CONSTANT __constant
#define SHARED_GLOBAL __global

// The host defines HAS_FP64 as 0 or 1.
#if HAS_FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT OFF

// On a CPU the compiler's builtins are faster than PoCL's library, which emulates some
// instructions.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define HAS_CPU_BUILTINS 1
SHARED_FUNCTION uint64_t multiply_high(uint64_t a, uint64_t b) { return (__uint128_t)a * b >> 64; }
SHARED_FUNCTION int64_t multiply_high_signed(int64_t a, int64_t b) {
  return (__int128_t)a * b >> 64;
}
#else
#define HAS_CPU_BUILTINS 0
SHARED_FUNCTION uint64_t multiply_high(uint64_t a, uint64_t b) { return mul_hi(a, b); }
SHARED_FUNCTION int64_t multiply_high_signed(int64_t a, int64_t b) { return mul_hi(a, b); }
#endif
SHARED_FUNCTION int32_t leading_zeros(uint64_t bits) { return (int32_t)clz(bits); }
#if HAS_FP64
SHARED_FUNCTION double double_from_bits(uint64_t bits) { return as_double(bits); }
SHARED_FUNCTION uint64_t bits_from_double(double number) { return as_ulong(number); }
#endif

#else

#include <bit>
#include <cstdint>

#define SHARED_BEGIN namespace gpuagg::kernels {
#define SHARED_END }
#define SHARED_FUNCTION inline
#define SHARED_OUTLINED inline
#define SHARED_CONSTANT inline constexpr
#define SHARED_GLOBAL
#define HAS_FP64 1

namespace gpuagg::kernels {

inline uint64_t multiply_high(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
}
inline int32_t leading_zeros(uint64_t bits) { return std::countl_zero(bits); }
inline double double_from_bits(uint64_t bits) { return std::bit_cast<double>(bits); }
inline uint64_t bits_from_double(double number) { return std::bit_cast<uint64_t>(number); }

}  // namespace gpuagg::kernels

#endif

#endif  // GPUAGG_KERNELS_ABI_PORTABLE_H_
