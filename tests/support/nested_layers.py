"""A user's Keras network, with a layer of their own that lies in a list inside another."""

import keras
from keras import layers, ops


class Doubled(layers.Layer):
    def call(self, values):
        return 2 * values


class Head(layers.Layer):
    def __init__(self, outputs, steps=None, **kwargs):
        super().__init__(**kwargs)
        self.outputs = outputs
        self.steps = [keras.saving.deserialize_keras_object(step) for step in steps] if steps else [Doubled()]
        self.dense = layers.Dense(outputs)

    def build(self, shape):
        self.dense.build(shape)

    def call(self, values):
        for step in self.steps:
            values = step(values)
        return self.dense(values)

    def get_config(self):
        steps = [keras.saving.serialize_keras_object(step) for step in self.steps]
        return super().get_config() | {"outputs": self.outputs, "steps": steps}


def build(spec):
    inputs = {field.name: keras.Input(field.shape, dtype=field.dtype) for field in spec.features}
    columns = []
    for field in spec.features:
        flat = ops.reshape(inputs[field.name], (-1, field.width))
        if field.size is None:
            columns.append(ops.clip(ops.cast(flat, "float32"), -5.0, 5.0))
        else:
            columns.append(ops.sum(layers.Embedding(field.size, 2)(flat), axis=1))
    return keras.Model(inputs, Head(spec.outputs)(ops.concatenate(columns, axis=1)))
