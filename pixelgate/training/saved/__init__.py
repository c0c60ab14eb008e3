"""An exported model's folder and card, read without TensorFlow."""
