// The body of every generated unit; units.py defines the macros that choose its shape.
#include "check.h"

#if defined(KIND_plain)
#define KERNEL plain_kernel
__global__ void KERNEL(int* out) { *out = VALUE; }
#elif defined(KIND_extern_c)
#define KERNEL c_kernel
extern "C" __global__ void KERNEL(int* out) { *out = VALUE; }
#elif defined(KIND_template)
#define KERNEL template_kernel<int>
template <class T>
__global__ void template_kernel(T* out) { *out = VALUE; }
template __global__ void template_kernel(int*);
#elif defined(KIND_static)
#define KERNEL static_kernel
static __global__ void KERNEL(int* out) { *out = VALUE; }
#endif

#if defined(LAUNCH_chevrons)
#define STATEMENT KERNEL<<<1, 1>>>(out)
#elif defined(LAUNCH_address)
#define STATEMENT void* arguments[] = {&out}; cudaLaunchKernel((void*)KERNEL, 1, 1, arguments, 0, 0)
#elif defined(LAUNCH_launcher)
template <class T>
void LAUNCHER(T* out) { KERNEL<<<1, 1>>>(out); }
#define STATEMENT LAUNCHER(out)
#elif defined(LAUNCH_lend) || defined(LAUNCH_borrow)
__attribute__((visibility("default"))) __global__ void lent_kernel(int* out);
#ifdef LAUNCH_lend
__global__ void lent_kernel(int* out) { *out = 3; }
#endif
#define STATEMENT lent_kernel<<<1, 1>>>(out)
#define WANT 3
#else  // the unit holds KERNEL, but launches only a kernel of its own
#define STATEMENT OWN_KERNEL<<<1, 1>>>(out)
#define WANT OWN_VALUE
#if defined(LAUNCH_archive)
__device__ int twice(int value);
__global__ void OWN_KERNEL(int* out) { *out = twice(OWN_VALUE) / 2; }
#elif defined(LAUNCH_nested)
static __global__ void child(int* out) { *out = OWN_VALUE; }
__global__ void OWN_KERNEL(int* out) { child<<<1, 1>>>(out); }
#else
__global__ void OWN_KERNEL(int* out) { *out = OWN_VALUE; }
#endif
#endif

#ifndef WANT
#define WANT VALUE
#endif

extern "C" __attribute__((visibility("hidden"))) void CHECK_UNIT(const char* name) {
  CHECK(name, WANT, STATEMENT);
}
