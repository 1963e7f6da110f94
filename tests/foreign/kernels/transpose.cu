// Three ways to transpose a matrix of M rows and N columns.
#include <cuda_runtime.h>

constexpr int TILE = 32;
constexpr int ROWS = 8;

__global__ void naive(float* out, const float* in, int M, int N) {
  int x = blockIdx.x * TILE + threadIdx.x;
  int y = blockIdx.y * TILE + threadIdx.y;
  for (int j = 0; j < TILE; j += ROWS)
    if (x < N && y + j < M) out[x * M + y + j] = in[(y + j) * N + x];
}

template <int PAD>
__global__ void __launch_bounds__(TILE * ROWS) tiled(float* out, const float* in, int M, int N) {
  __shared__ float tile[TILE][TILE + PAD];
  int x = blockIdx.x * TILE + threadIdx.x;
  int y = blockIdx.y * TILE + threadIdx.y;
#pragma unroll
  for (int j = 0; j < TILE; j += ROWS)
    if (x < N && y + j < M) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * N + x];
  __syncthreads();
  x = blockIdx.y * TILE + threadIdx.x;
  y = blockIdx.x * TILE + threadIdx.y;
#pragma unroll
  for (int j = 0; j < TILE; j += ROWS)
    if (x < M && y + j < N) out[(y + j) * M + x] = tile[threadIdx.x][threadIdx.y + j];
}

void transpose(float* out, const float* in, int rows, int columns) {
  dim3 block(TILE, ROWS);
  dim3 grid((columns + TILE - 1) / TILE, (rows + TILE - 1) / TILE);
  tiled<1><<<grid, block>>>(out, in, rows, columns);
}
