import numpy as np
import tensorflow as tf

from pixelgate.training.inputs.geometry import Augmentation, draw_batch_crops, draw_crop
from tests.support import picture


def test_one_draw_crops_an_image_and_its_mask_alike():
    images = np.stack([picture(n, 16, 16) for n in range(8)])
    crops = draw_batch_crops(8, 16, 16, tf.constant([0, 1]), 16, flip=True)
    np.testing.assert_array_equal(crops.apply(images)[..., 0], crops.apply(images[..., 0]))
    augmentation = Augmentation((16, 16), 18, 0.5, flip=True)
    for number in range(8):
        crop = draw_crop(tf.constant([20, 30]), tf.constant([0, number]), augmentation)
        top, left, height, width = crop.box.numpy()
        assert 0 <= top <= 20 - height and 0 <= left <= 30 - width
