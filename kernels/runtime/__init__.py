"""How kernels are compiled, cached, timed and called by address."""
