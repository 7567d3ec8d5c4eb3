import sys

import tensorflow as tf

tf.compat.v1.enable_eager_execution()
tf.config.set_soft_device_placement(False)
with tf.device("/GPU:0" if sys.argv[1] == "cuda" else "/CPU:0"):
    x = tf.ones((2, 2))
    identity = tf.pad(tf.ones((1, 1, 1, 1)), [[1, 1], [1, 1], [0, 0], [0, 0]])
    y = tf.nn.conv2d(tf.reshape(tf.matmul(x, x), (1, 2, 2, 1)), identity, [1, 1, 1, 1], "SAME")
    total = tf.reduce_sum(y + 1)
