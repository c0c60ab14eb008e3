"""Says how the images of one dataset differ from those of another. It needs no TensorFlow."""

WARN, STOP = ON_DRIFT = ("warn", "stop")
