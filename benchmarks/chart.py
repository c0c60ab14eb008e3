"""Draws the rates as bars, each job on its own scale."""

from __future__ import annotations

_ROW, _GAP, _COLUMN, _LABEL, _BAR = 19, 34, 450, 80, 280
_COLOURS = {"pixelgate": "#2458b8", "limit": "#dde2e8"}


def chart(rates: dict[str, dict[str, float]]) -> str:
    parts, bottoms = [], [0, 0]
    for job, by_contender in rates.items():
        column = bottoms.index(min(bottoms))
        x, y = 10 + column * _COLUMN, bottoms[column] + 24
        parts.append(f'<text x="{x}" y="{y}" font-weight="bold">{job} (images a second)</text>')
        for name, rate in sorted(by_contender.items(), key=lambda each: -each[1]):
            y += _ROW
            width = _BAR * rate / max(by_contender.values())
            parts += [
                f'<text x="{x}" y="{y}">{name}</text>',
                f'<rect x="{x + _LABEL}" y="{y - 11}" width="{width:.0f}" height="13" '
                f'fill="{_COLOURS.get(name, "#98a2b0")}"/>',
                f'<text x="{x + _LABEL + width + 5:.0f}" y="{y}">{rate:,.0f}</text>',
            ]
        bottoms[column] = y + _GAP - 24
    size = f'width="{2 * _COLUMN}" height="{max(bottoms)}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
