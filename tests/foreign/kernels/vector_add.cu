#include <cstdio>
#include <cuda_runtime.h>

#define CHECK(call)                                                  \
  do {                                                               \
    if ((call) != cudaSuccess) printf("%s failed\n", #call);         \
  } while (0)

__global__ void add(const float* __restrict__ a, const float* __restrict__ b, float* c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

void add_on_device(int count) {
  const size_t bytes = count * sizeof(float);
  float *a, *b, *c;
  CHECK(cudaMalloc(&a, bytes));
  CHECK(cudaMalloc(&b, bytes));
  CHECK(cudaMalloc((void**)&c, bytes));
  const int threads = 256;
  add<<<(count + threads - 1) / threads, threads>>>(a, b, c, count);
}
