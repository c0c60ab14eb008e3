"""Builds valid images of the kinds that Pillow does not write."""

import io
import struct
import zlib

import numpy as np
import png


def bmp(rows, width, bits, *, header=40, compression=0, table=b"", masks=(), top_down=False):
    """`rows` holds each row's bytes, from the top. `table` is the palette."""
    height = len(rows)
    rows = rows if top_down else rows[::-1]
    body = b"".join(row if compression in (1, 2) else row + bytes(-len(row) % 4) for row in rows)
    if header == 12:
        info = struct.pack("<IHHHH", header, width, height, 1, bits)
    else:
        fields = (header, width, -height if top_down else height, 1, bits, compression, len(body))
        info = struct.pack("<IiiHHII8xI4x", *fields, len(table) // 4)
        info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    start = 14 + len(info) + len(table)
    return b"BM" + struct.pack("<I4xI", start + len(body), start) + info + table + body


def bmp_variants(width=8):
    """Each kind of BMP by name, with the RGB pixels that it shows."""
    chance = np.random.default_rng(0)
    rgb = chance.integers(256, size=(6, width, 3), dtype=np.uint8)
    ids = chance.integers(16, size=(6, width), dtype=np.uint8)
    palette = chance.integers(256, size=(16, 3), dtype=np.uint8)
    grey = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)
    full = rgb // 128 * 255  # The same at any bit depth.

    def table(colours):
        return np.pad(colours[:, ::-1], [(0, 0), (0, 1)]).tobytes()

    def of(samples, bits, **options):
        return bmp([row.tobytes() for row in samples], width, bits, **options)

    def packed(*masks):
        return (full // 255 * np.array(masks)).sum(axis=-1).astype("<u2")

    def runs(values):
        return np.pad(np.insert(values, range(width), 1, axis=1), [(0, 0), (0, 2)])

    bgr = rgb[..., ::-1]
    bgrx, bgra = (np.insert(bgr, 3, alpha, axis=-1) for alpha in (0, 255))
    rgb555, rgb565 = (0x7C00, 0x3E0, 0x1F), (0xF800, 0x7E0, 0x1F)
    bgra_masks = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    abgr_masks = (0xFF000000, 0xFF0000, 0xFF00, 0xFF)
    return {
        "24 bits": (of(bgr, 24), rgb),
        "24 bits, top down": (of(bgr, 24, top_down=True), rgb),
        "24 bits, version 5": (of(bgr, 24, header=124), rgb),
        "24 bits, OS/2 1": (of(bgr, 24, header=12), rgb),
        "24 bits, OS/2 2": (of(bgr, 24, header=64), rgb),
        "24 bits, trailing bytes": (of(bgr, 24) + bytes(2), rgb),
        "32 bits": (of(bgrx, 32), rgb),
        "32 bits, BGRX": (of(bgrx, 32, compression=3, masks=bgra_masks[:3]), rgb),
        "32 bits, BGRA": (of(bgra, 32, header=124, compression=3, masks=bgra_masks), rgb),
        "32 bits, ABGR": (
            of(np.roll(bgra, 1, axis=-1), 32, header=124, compression=3, masks=abgr_masks), rgb,
        ),
        "16 bits": (of(packed(*rgb555), 16), full),
        "16 bits, 565": (of(packed(*rgb565), 16, compression=3, masks=rgb565), full),
        "grey": (of(rgb[..., 0], 8, table=table(grey)), grey[rgb[..., 0]]),
        "inverted grey": (of(ids, 8, table=table(grey[::-1])), 255 - grey[ids]),
        "palette": (of(ids, 8, table=table(palette)), palette[ids]),
        "palette, 4 bits": (
            of(ids[:, ::2] << 4 | ids[:, 1::2], 4, table=table(palette)), palette[ids],
        ),
        "1 bit": (
            of(np.packbits(ids % 2, axis=1), 1, table=table(grey[::255])), grey[ids % 2 * 255],
        ),
        "8 bits, black and white": (of(ids % 2, 8, table=table(grey[::255])), grey[ids % 2 * 255]),
        "run lengths, black and white": (
            of(runs(ids % 2), 8, compression=1, table=table(grey[::255])), grey[ids % 2 * 255],
        ),
        "4 bits, dark greys": (
            of(ids[:, ::2] << 4 | ids[:, 1::2], 4, table=table(grey[:16])), grey[ids],
        ),
        "run lengths": (of(runs(ids), 8, compression=1, table=table(palette)), palette[ids]),
        "run lengths, grey": (of(runs(ids), 8, compression=1, table=table(grey)), grey[ids]),
        "run lengths, 4 bits": (
            of(runs(ids << 4), 4, compression=2, table=table(palette)), palette[ids],
        ),
    }  # fmt: skip


def tiff(
    samples, *, order="<", deflate=False, white_is_zero=False, planar=False, bits=None, extra=()
):
    """A TIFF of an HW or HWC array, in the array's own type.

    `bits` packs them narrower, and `extra` says what the samples after the colours are.
    """
    samples = np.atleast_3d(samples)
    height, width, channels = samples.shape
    planes = samples.transpose(2, 0, 1) if planar else [samples]
    strips = [plane.astype(samples.dtype.newbyteorder(order)).tobytes() for plane in planes]
    if bits:
        digits = samples.reshape(height, -1, 1) >> np.arange(bits)[::-1] & 1
        strips = [np.packbits(digits.reshape(height, -1), axis=1).tobytes()]
    strips = [zlib.compress(strip) if deflate else strip for strip in strips]
    sizes = [len(strip) for strip in strips]
    tags = {
        256: [width],
        257: [height],
        258: [bits or 8 * samples.itemsize] * channels,
        259: [8 if deflate else 1],
        262: [2 if channels >= 3 else int(not white_is_zero)],
        273: [8 + sum(sizes[:number]) for number in range(len(strips))],
        277: [channels],
        278: [height],
        279: sizes,
        284: [2 if planar else 1],
        **({338: extra} if extra else {}),
        339: ["uif".index(samples.dtype.kind) + 1] * channels,
    }
    body, entries = b"".join(strips), b""
    for tag, values in tags.items():
        kind, form = (3, "H") if tag == 338 else (4, "I")
        field = struct.pack(f"{order}{len(values)}{form}", *values).ljust(4, b"\0")
        if len(field) > 4:
            field, body = struct.pack(f"{order}I", 8 + len(body)), body + field
        entries += struct.pack(f"{order}HHI", tag, kind, len(values)) + field
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def deep_png(samples):
    """A 16-bit PNG of an HW or HWC array."""
    height, width, channels = np.atleast_3d(samples).shape
    writer = png.Writer(
        width, height, greyscale=channels < 3, alpha=channels in (2, 4), bitdepth=16
    )
    writer.write(file := io.BytesIO(), samples.reshape(height, -1).tolist())
    return file.getvalue()


def jpeg_segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, 2 + len(body)) + body


def lossless_jpeg(pixels):
    """Process 14 of the standard, for HWC bytes. Each sample is predicted from its left."""
    height, width, channels = pixels.shape
    samples = pixels.astype(int)
    differences = np.diff(samples, axis=1, prepend=0)
    differences[:, 0] = np.diff(samples[:, 0], axis=0, prepend=128)
    digits = []
    for value in differences.ravel().tolist():
        size = value.bit_length()  # Its Huffman code is itself, in five bits.
        extra = value if value >= 0 else value + 2**size - 1
        digits += format(size << size | extra, f"0{5 + size}b")
    scan = np.packbits(list(map(int, digits)) + [1] * (-len(digits) % 8)).tobytes()
    names = b"RGB"[:channels]
    components = b"".join(bytes([name, 0x11, 0]) for name in names)
    selectors = b"".join(bytes([name, 0]) for name in names)
    return b"".join(
        [
            b"\xff\xd8",
            jpeg_segment(0xC4, bytes(5) + b"\x09" + bytes(11) + bytes(range(9))),
            jpeg_segment(0xC3, struct.pack(">BHHB", 8, height, width, channels) + components),
            jpeg_segment(0xDA, bytes([channels]) + selectors + b"\1\0\0"),
            scan.replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


def with_png_chunk(content, kind, body, at_end=False):
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    at = len(content) - 12 if at_end else 33
    return content[:at] + chunk + content[at:]
