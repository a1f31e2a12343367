"""What every numeric part stands on: compiled kernels, SIMD vectors, and saved state."""
