// Lets one header compile both as OpenCL C 1.2 and as C++, so that host and device cannot disagree.
#ifndef GPUAGG_KERNELS_PORTABLE_H_
#define GPUAGG_KERNELS_PORTABLE_H_

#ifdef __OPENCL_VERSION__

typedef uchar uint8_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;

#define SHARED_BEGIN
#define SHARED_END
#define SHARED_FUNCTION static inline
#define SHARED_CONSTANT __constant

// The host defines HAS_FP64 as 0 or 1.
#if HAS_FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT OFF

#else

#include <cstdint>

#define SHARED_BEGIN namespace gpuagg::kernels {
#define SHARED_END }
#define SHARED_FUNCTION inline
#define SHARED_CONSTANT inline constexpr
#define HAS_FP64 1

#endif

#endif  // GPUAGG_KERNELS_PORTABLE_H_
