// Each block sums a part of the input by halves.
extern "C" __global__ void tree_sum(const float* in, float* out, unsigned int n) {
  extern __shared__ float partial[];
  unsigned int t = threadIdx.x;
  float sum = 0;
  for (unsigned int i = blockIdx.x * blockDim.x + t; i < n; i += blockDim.x * gridDim.x)
    sum += in[i];
  partial[t] = sum;
  __syncthreads();
  for (unsigned int s = blockDim.x / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}
