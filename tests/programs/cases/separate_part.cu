// The other half of separate.cu.
__device__ int scale = 3;
__device__ int scaled(int value) { return scale * value; }
__global__ void double_scale() { scale *= 2; }
