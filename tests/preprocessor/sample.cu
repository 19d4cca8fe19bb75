extern "C" __global__ void sample(float* values) { values[threadIdx.x] *= 2; }
