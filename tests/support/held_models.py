"""Users' models that stop at a `Gate`, so that a test can kill a worker at a known step.

Both have dropout and batch norm, whose state a checkpoint must keep too.
"""

import json
import os
import time

import fsspec


def counter(worker):
    steps, gate = 0, os.environ.get("GATE")
    fs, path = fsspec.url_to_fs(gate or ".")
    shut = gate and fs.exists(f"{path}/shut")

    def count():
        nonlocal steps
        steps += 1
        if shut and steps == 100:
            print("standing at the gate", flush=True)
            fs.pipe_file(f"{path}/{worker()}", str(os.getpid()).encode())
            time.sleep(3600)

    return count


def tensorflow_model(spec):
    import keras
    import tensorflow as tf

    count = counter(lambda: json.loads(os.environ.get("TF_CONFIG", '{"task": {"index": 0}}'))["task"]["index"])

    class Held(keras.Model):
        def __init__(self):
            super().__init__()
            layers = keras.layers
            self.body = keras.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.2)])
            self.head = layers.Dense(1)

        def call(self, features, training=False):
            if training:
                tf.numpy_function(count, [], [])
            return self.head(self.body(features["unit_price"][:, None], training=training))

    return Held()


def torch_model(spec):
    from torch import distributed, nn

    count = counter(lambda: distributed.get_rank() if distributed.is_initialized() else 0)

    class Held(nn.Sequential):
        def forward(self, features):
            if self.training:
                count()
            return super().forward(features["unit_price"][:, None])[:, 0]

    return Held(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1))
