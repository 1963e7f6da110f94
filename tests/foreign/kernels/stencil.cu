#define RADIUS 3
#define BLOCK 128

namespace filters {

__device__ __forceinline__ float or_zero(const float* x, int i, int n) {
  return i >= 0 && i < n ? __ldg(x + i) : 0.0f;
}

__global__ void smooth(const float* in, float* out, int n) {
  __shared__ float window[BLOCK + 2 * RADIUS];
  const int i = blockIdx.x * BLOCK + threadIdx.x, at = threadIdx.x + RADIUS;
  window[at] = or_zero(in, i, n);
  if (threadIdx.x < RADIUS) {
    window[at - RADIUS] = or_zero(in, i - RADIUS, n);
    window[at + BLOCK] = or_zero(in, i + BLOCK, n);
  }
  __syncthreads();
  if (i >= n) return;
  float sum = 0;
  for (int d = -RADIUS; d <= RADIUS; d++) sum += window[at + d];
  out[i] = sum / (2 * RADIUS + 1);
}

}  // namespace filters
