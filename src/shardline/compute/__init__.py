"""Running work: on Beam, or in a process of its own. And the Arrow kernels that several layers need."""
