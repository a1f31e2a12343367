"""The sizes that a model allows. They stand apart from it, so that checking a config does not wait for Numba."""

MAX_CHANNELS, MAX_INPUTS, MAX_HORIZON = 1024, 32, 1000
