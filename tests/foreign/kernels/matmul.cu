#ifndef TILE
#define TILE 16
#endif

// C = A B, where A has M rows and K columns.
template <typename T>
__global__ void matmul(const T* A, const T* B, T* C, int M, int N, int K) {
  __shared__ T a[TILE][TILE], b[TILE][TILE];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
  T sum = 0;
  for (int k = 0; k < K; k += TILE) {
    a[ty][tx] = row < M && k + tx < K ? A[row * K + k + tx] : 0;
    b[ty][tx] = column < N && k + ty < K ? B[(k + ty) * N + column] : 0;
    __syncthreads();  // The tiles are full.
    for (int i = 0; i < TILE; ++i) sum += a[ty][i] * b[i][tx];
    __syncthreads();  // The tiles are free.
  }
  if (row < M && column < N) C[row * N + column] = sum;
}
