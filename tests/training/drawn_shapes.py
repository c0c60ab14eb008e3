"""Folders of coloured rectangles on black, with a folder of masks or with VOC's boxes."""

import numpy as np
from PIL import Image

from pixelgate.sources import ConvertOptions
from tests.support import encode, make_folder

COLOURS = ("0 red", "1 green", "2 blue")  # Sorted, they are in the order of the channels.
_ORIENTATION = 0x0112
_MARGIN = 3  # So that padding by reflection shows no shape a second time.


def write_shapes(root, task, sizes, suffix="png", turned=False, count=16):
    """Each image has up to one rectangle of each colour, and every fifth image has none."""
    chance, contents = np.random.default_rng(0), {}
    for number in range(count):
        size = sizes[number % len(sizes)]
        boxes = _draw_boxes(chance, size) if number % 5 != 4 else {}
        mask = np.zeros(size, np.uint8)
        for channel, (top, left, bottom, right) in boxes.items():
            mask[top:bottom, left:right] = channel + 1
        pixels = 255 * (mask[..., None] == [1, 2, 3]).astype(np.uint8)
        pixels[0, 0] = number  # No two files are alike.
        exif = Image.Exif()
        exif[_ORIENTATION] = 1 + number % 8 if turned else 1
        name = f"{number:02}"
        contents[f"images/{name}.{suffix}"] = encode(
            pixels, suffix.replace("jpg", "jpeg"), quality=100, subsampling=0, exif=exif
        )
        if task == "segment":
            contents[f"masks/{name}.png"] = encode(mask[..., None])
        else:
            contents[f"annotations/{name}.xml"] = _voc(f"{name}.{suffix}", size, boxes)
    return make_folder(root, contents)


def write_labelled_shapes(folder, task, count=240):
    """Gives the arguments of `convert`. The number is far from 0 and 1: a price by painted area."""
    chance, contents, rows = np.random.default_rng(0), {}, ["file,label,site,dose"]
    for number in range(count):
        pixels = chance.integers(20, size=(20, 20, 3), dtype=np.uint8)
        boxes = {
            key: box for key, box in _draw_boxes(chance, (20, 20)).items() if chance.random() < 0.6
        }
        for channel, (top, left, bottom, right) in boxes.items():
            pixels[top:bottom, left:right, channel] = 255
        labels = f'"{[COLOURS[channel] for channel in boxes]}"'
        label = labels if task == "multilabel" else 5000.5 + 10 * (pixels == 255).sum()
        site, dose = ("north", "south")[number % 2], ("2", "10", "0.1", "")[number % 4]
        rows.append(f"{number}.png,{label},{site},{dose}")
        contents[f"{number}.png"] = encode(pixels)
    source = make_folder(folder / "in", {**contents, "labels.csv": "\n".join(rows)})
    return source, folder / "data", ConvertOptions(task=task, keep_column=["site", "dose"])


def _draw_boxes(chance, size):
    """By channel. Each lies in a quarter of its own, so that none hides another."""
    inner, boxes = np.array(size) - 2 * _MARGIN, {}
    for channel, quarter in enumerate(chance.permutation(4)[:3]):
        sides = chance.integers(inner // 3, inner // 2, endpoint=True)
        corner = _MARGIN + np.array(divmod(quarter, 2)) * (inner // 2)
        corner += chance.integers(inner // 2 - sides, endpoint=True)
        if chance.random() < 0.8:
            boxes[channel] = (*corner, *(corner + sides))
    return boxes


def _voc(name, size, boxes):
    objects = "".join(
        f"<object><name>{COLOURS[channel]}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for channel, (top, left, bottom, right) in boxes.items()
    )
    return (
        f"<annotation><filename>{name}</filename><size><width>{size[1]}</width>"
        f"<height>{size[0]}</height></size>{objects}</annotation>"
    )
