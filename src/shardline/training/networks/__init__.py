"""The built-in networks. Each is a module per framework, with `build(spec, settings, scaling)`.

The Keras ones use Keras's own layers alone, so a saved one loads without Shardline. Under mixed precision only
their hidden layers use 16 bits: a raw number may not fit in them.
"""
