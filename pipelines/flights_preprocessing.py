"""A tensorflow-transform module as a TFX project would have it. Shardline runs it unchanged."""

import tensorflow as tf
import tensorflow_transform as tft


def _filled(x):
    if not isinstance(x, tf.SparseTensor):
        return x
    default = "" if x.dtype == tf.string else 0
    return tf.squeeze(tf.sparse.to_dense(tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], 1]), default), axis=1)


def preprocessing_fn(inputs):
    delay = tf.cast(_filled(inputs["dep_delay"]), tf.float32)
    outputs = {"delay": tft.scale_to_z_score(tf.sign(delay) * tf.math.log(1 + tf.abs(delay)))}
    for name in ("distance", "sched_dep_time"):
        outputs[name] = tft.scale_to_z_score(_filled(inputs[name]))
    for name in ("carrier", "origin", "dest"):
        outputs[name] = tft.compute_and_apply_vocabulary(_filled(inputs[name]), vocab_filename=name)
    return outputs
