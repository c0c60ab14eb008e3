"""Opens an image with the Pillow class for its format.

`Image.open` would apply Pillow's limit on pixels, which is below what cameras produce and can be
raised only for the whole process. Callers apply pixelgate's own limit instead.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import IO, Any, cast

from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    ImagePalette,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)
from PIL.ExifTags import Base as Tag

from pixelgate.schemas import png_format

_BLACK_IS_ZERO, _WHITE_IS_ZERO = 1, 0
_UNSIGNED, _SIGNED = (1,), (2,)
_INTERLEAVED = 1


def open_image(content: bytes, image_format: str) -> ImageFile.ImageFile:
    """Reads only the header. Raises SyntaxError for one that Pillow does not understand."""
    if image_format == "png":
        content, texts = png_format.split_metadata(content)
        image: ImageFile.ImageFile = PngImagePlugin.PngImageFile(io.BytesIO(content))
        image.info = {**texts, **image.info}  # type: ignore[dict-item]
        return image
    image = _READERS[image_format](io.BytesIO(content))
    if image_format == "jpeg":
        # Fed in blocks, libjpeg's arithmetic decoder gives noise after the first.
        image.decodermaxblock = len(content)
    return image


class _Bmp(BmpImagePlugin.BmpImageFile):
    def _open(self) -> None:
        """Pillow takes any black and white palette to mean one bit a pixel, whatever the depth."""
        super()._open()
        assert self.fp is not None
        self.fp.seek(14)
        header = self.fp.read(16)
        bits = header[10 if header[0] == 12 else 14]
        if self.mode == "1" and bits > 1:
            self._mode, self.palette = "P", ImagePalette.raw("RGB", b"\0\0\0\xff\xff\xff")
            raw_mode = "P" if bits == 8 else f"P;{bits}"
            self.tile = [tile._replace(args=(raw_mode, *tile.args[1:])) for tile in self.tile]  # type: ignore[index]


class _Gif(GifImagePlugin.GifImageFile):
    """Only the first frame is read. Preparing to dispose of it would apply Pillow's limit."""

    disposal_method = property(lambda self: 0, lambda self, method: None)


class _Tiff(TiffImagePlugin.TiffImageFile):
    """Gives the bits of deep grey samples as stored; the tags say what they mean."""

    def _setup(self) -> None:
        tags = self.tag_v2
        bits = tags.get(Tag.BitsPerSample)
        if bits not in ((12,), (16,), (32,)):
            super()._setup()
            return
        # Pillow knows some combinations of these tags in one byte order only.
        stand_ins: dict[int, object] = {Tag.PlanarConfiguration: _INTERLEAVED}
        if tags.get(Tag.PhotometricInterpretation, _WHITE_IS_ZERO) == _WHITE_IS_ZERO:
            stand_ins[Tag.PhotometricInterpretation] = _BLACK_IS_ZERO
        if bits == (32,) and tags.get(Tag.SampleFormat, _UNSIGNED) == _UNSIGNED:
            stand_ins[Tag.SampleFormat] = _SIGNED
        stated = {tag: tags.get(tag, _DEFAULT_TAGS[tag]) for tag in stand_ins}
        tags.update(stand_ins)
        super()._setup()
        tags.update(stated)
        if self.use_load_libtiff:
            # libtiff gives native byte order, and Pillow would swap big-endian samples again.
            raw_mode, *others = cast(tuple[Any, ...], self.tile[0].args)
            self.tile = [self.tile[0]._replace(args=(raw_mode.replace("B", "N"), *others))]

    def load_prepare(self) -> None:
        """Pillow applies its limit again where it allocates the image itself."""
        if self.tile:
            size = self.tag_v2[Tag.ImageWidth], self.tag_v2[Tag.ImageLength]
            self.im = Image.new(self.mode, size, None).im
        super().load_prepare()


def _heic(file: IO[bytes]) -> ImageFile.ImageFile:
    from pillow_heif import HeifImageFile  # An optional extra.

    image: ImageFile.ImageFile = HeifImageFile(file)
    return image


_DEFAULT_TAGS: dict[int, object] = {
    Tag.PlanarConfiguration: _INTERLEAVED,
    Tag.PhotometricInterpretation: _BLACK_IS_ZERO,
    Tag.SampleFormat: _UNSIGNED,
}
_READERS: dict[str, Callable[[IO[bytes]], ImageFile.ImageFile]] = {
    "avif": AvifImagePlugin.AvifImageFile,
    "bmp": _Bmp,
    "gif": _Gif,
    "heic": _heic,
    "jpeg": JpegImagePlugin.JpegImageFile,
    "ppm": PpmImagePlugin.PpmImageFile,
    "tiff": _Tiff,
    "webp": WebPImagePlugin.WebPImageFile,
}
