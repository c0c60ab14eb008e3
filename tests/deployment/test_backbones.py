"""Published transformers, beside Transformers and PyTorch in an environment of their own."""

import os
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest

from tests.support import UV, picture

pytestmark = pytest.mark.installs
SIZES = [(224, 224), (224, 336)]  # Whole patches, of 14 pixels or of 16.
REFERENCE = """
import sys
import numpy as np, torch, transformers

name, images_file, tokens_file = sys.argv[1:]
model = transformers.AutoModel.from_pretrained(name).eval()
processor = transformers.AutoImageProcessor.from_pretrained(name)
any_size = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
tokens = []
for image in np.load(images_file).values():
    pixels = processor(image, do_resize=False, do_center_crop=False, return_tensors="pt")
    with torch.no_grad():
        tokens.append(model(**pixels, **any_size).last_hidden_state[0].numpy())
np.savez(tokens_file, *tokens)
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    venv = tmp_path_factory.mktemp("transformers")
    for command in [
        ["venv", "--python", sys.executable, venv],
        ["pip", "install", "--python", venv, "transformers<5", "torch", "pillow"],
    ]:
        subprocess.run([UV, *command, "--quiet"], check=True)
    yield venv / "bin" / "python"
    shutil.rmtree(venv)


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_every_token_equals_that_of_transformers(python, tmp_path, monkeypatch, name):
    from pixelgate.training.networks.pretrained import load_preset
    from pixelgate.training.networks.transformer import Transformer

    images = [picture(0, *size) for size in SIZES]
    images_file, tokens_file = tmp_path / "images.npz", tmp_path / "tokens.npz"
    np.savez(images_file, *images)
    cache = str(tmp_path / "hub")  # Transformers downloads the files that both then read.
    online = {**os.environ, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": cache}
    reference = [python, "-c", REFERENCE, name, images_file, tokens_file]
    subprocess.run(reference, check=True, env=online)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", cache)

    backbone, (mean, deviation), family, _ = load_preset(name)
    transformer = Transformer.of(backbone, family)
    for image, expected in zip(images, np.load(tokens_file).values(), strict=True):
        class_token, patches = transformer(((image[None] / 255 - mean) / deviation).astype("f4"))
        found = np.vstack([class_token, np.reshape(patches, (-1, patches.shape[-1]))])
        np.testing.assert_allclose(found, expected, atol=0.01)  # ViT magnifies rounding.
