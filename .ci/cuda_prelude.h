// What nvcc includes before a source, in a form that clang-tidy 14 can read. Clang's own prelude stops at
// CUDA 11.
#pragma once
#pragma clang system_header

// NVIDIA's declarations of the C library contradict the real ones, so those serve both sides instead.
// Add here what kernels use beyond them.
#define __COMMON_FUNCTIONS_H__
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#pragma clang force_cuda_host_device begin
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
float rsqrtf(float);
double rsqrt(double);
template <class A, class B>
auto min(A a, B b) -> decltype(a + b);
template <class A, class B>
auto max(A a, B b) -> decltype(a + b);
void __nv_tex_surf_handler(const char*, ...);
#pragma clang force_cuda_host_device end
#undef _GLIBCXX_INCLUDE_NEXT_C_HEADERS

// glibc has taken the names of the fast intrinsics.
#define __cosf __device_cosf
#define __expf __device_expf
#define __exp10f __device_exp10f
#define __logf __device_logf
#define __log10f __device_log10f
#define __log2f __device_log2f
#define __powf __device_powf
#define __sinf __device_sinf
#define __sincosf __device_sincosf
#define __tanf __device_tanf
#define __tanhf __device_tanhf

#define __CUDACC__
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 0
#include <cuda.h>
#include <cuda_runtime.h>

#include <cmath>
#include <new>

// Where clang sends <<<...>>> when it knows no toolkit.
extern "C" int cudaConfigureCall(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = nullptr);
