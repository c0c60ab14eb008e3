"""Takes an exported model back to Keras, and on to TFLite and ONNX."""
