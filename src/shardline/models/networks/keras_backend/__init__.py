"""Networks in Keras.

The built-in ones use Keras's own layers alone, so a saved one loads without Shardline. Under mixed precision only
their hidden layers use 16 bits: a raw number may not fit in them.
"""
