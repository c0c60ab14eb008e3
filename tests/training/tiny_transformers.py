"""Small random models in the Transformers format, and their forward pass in NumPy."""

import json

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax

MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.25, 0.5]
WIDTH, HEADS, PATCH, SIDE = 16, 2, 4, 20
# The names of a block's first norm, its second, and the two layers of its MLP.
_PARTS = {
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
}
_BLOCK = "encoder.layer.0."


def write_model(folder, family):
    """It has one block. Gives its weights."""
    first_norm, second_norm, widening, narrowing = (_BLOCK + each for each in _PARTS[family])
    attention = [f"attention.{each}" for each in ("query", "key", "value")] + ["output.dense"]
    layers = {
        "embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH),
        **{f"{_BLOCK}attention.{each}": (WIDTH, WIDTH) for each in attention},
        **dict.fromkeys([first_norm, second_norm, "layernorm"], (WIDTH,)),
        widening: (2 * WIDTH, WIDTH),
        narrowing: (WIDTH, 2 * WIDTH),
    }
    shapes = {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
        **{f"{_BLOCK}layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2) if family == "dinov2"},
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + (SIDE // PATCH) ** 2, WIDTH),
    }
    chance = np.random.default_rng(0)
    weights = {name: chance.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    config = {
        "model_type": family, "image_size": SIDE, "patch_size": PATCH, "hidden_size": WIDTH,
        "num_hidden_layers": 1, "num_attention_heads": HEADS, "intermediate_size": 2 * WIDTH,
        "mlp_ratio": 2, "layerscale_value": 1, "use_swiglu_ffn": False, "qkv_bias": True,
        "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "drop_path_rate": 0.0,
    }  # fmt: skip
    folder.mkdir()
    prefix = "vit." if family == "vit" else ""  # As the published files have it.
    save_file({prefix + name: each for name, each in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    preprocessor = {"image_mean": MEAN, "image_std": DEVIATION}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return weights


def tokens_of(image, weights, family):
    """Of one normalised image of the model's own size."""
    first_norm, second_norm, widening, narrowing = (_BLOCK + each for each in _PARTS[family])

    def dense(x, name):
        kernel = weights[f"{name}.weight"]
        return x @ kernel.reshape(len(kernel), -1).T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def gain(number):
        return weights.get(f"{_BLOCK}layer_scale{number}.lambda1", 1)

    count = SIDE // PATCH
    patches = image.reshape(count, PATCH, count, PATCH, 3).transpose(0, 2, 4, 1, 3)
    x = dense(patches.reshape(count**2, -1), "embeddings.patch_embeddings.projection")
    x = np.concatenate([weights["embeddings.cls_token"][0], x])
    x += weights["embeddings.position_embeddings"][0]
    query, key, value = (
        np.stack(
            np.split(dense(norm(x, first_norm), f"{_BLOCK}attention.attention.{each}"), HEADS, 1)
        )
        for each in ("query", "key", "value")
    )
    attended = softmax(query @ key.transpose(0, 2, 1) / (WIDTH // HEADS) ** 0.5, -1) @ value
    x += gain(1) * dense(np.hstack(attended), f"{_BLOCK}attention.output.dense")
    wide = dense(norm(x, second_norm), widening)
    x += gain(2) * dense(wide * (1 + erf(wide / 2**0.5)) / 2, narrowing)
    return norm(x, "layernorm")
