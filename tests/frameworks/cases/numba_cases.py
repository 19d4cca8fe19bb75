"""Numba's CUDA target."""
import numpy as np
from numba import cuda, int32

vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 has dropped it, and numba-cuda still wants it.


@cuda.jit
def histogram(values, counts):
    own = cuda.shared.array(64, int32)
    own[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for index in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(own, values[index], 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, cuda.threadIdx.x, own[cuda.threadIdx.x])


@cuda.jit
def square(values):
    values[cuda.grid(1)] *= values[cuda.grid(1)]


def kernels() -> dict[str, np.ndarray]:
    values = np.random.default_rng(0).integers(64, size=6400, dtype=np.int32)
    stream = cuda.stream()
    on_device = cuda.to_device(np.zeros(64, np.int32), stream)
    histogram[8, 64, stream](cuda.to_device(values, stream), on_device)
    counts = on_device.copy_to_host(stream=stream)
    stream.synchronize()
    np.testing.assert_array_equal(counts, np.bincount(values))

    mapped = cuda.mapped_array(values.size, np.int32)
    mapped[:] = values
    square[100, 64](mapped)
    cuda.synchronize()
    np.testing.assert_array_equal(mapped, values * values)
    return {"counts": counts, "squares": np.array(mapped)}
