"""Model functions, as a user would write them."""

import keras


def any_size(num_classes, channels):
    images = keras.Input((None, None, channels))
    x = keras.layers.Conv2D(8, 3, name="stem")(images)
    x = keras.layers.ReLU()(keras.layers.BatchNormalization(name="norm")(x))
    x = keras.layers.Dropout(0.1)(keras.layers.GlobalAveragePooling2D()(x))
    return keras.Model(images, keras.layers.Dense(num_classes, name="top")(x))


def one_size(num_classes, channels):
    layers = [keras.layers.Flatten(), keras.layers.Dense(num_classes, activation="softmax")]
    return keras.Sequential([keras.Input((12, 12, channels)), *layers])


def wrong_classes(num_classes, channels):
    return any_size(num_classes + 1, channels)
