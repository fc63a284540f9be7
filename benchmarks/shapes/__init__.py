"""Plain Python of many shapes under gpuqueue, against a plain CUDA kernel, numba-cuda and Numba."""
