"""Small SVG charts that read on a light page and on a dark one."""

from __future__ import annotations

import html
import math

WIDTH = 720
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8c959f"


def number_text(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="600"' * bold
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{weight}>{html.escape(words)}</text>'
    )


def picture(height: int, parts: list[str]) -> str:
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="system-ui, sans-serif" '
            'font-size="13" fill="#1f2328">',
            f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def bars(rates: dict[str, float], machine: str) -> str:
    left, length, pitch = 235, 400, 26
    parts = [
        text(14, 24, "Cached JPEG files to training batches, images/s", bold=True),
        text(14, 43, machine),
    ]
    for place, (name, rate) in enumerate(sorted(rates.items(), key=lambda bar: -bar[1])):
        top, end = 58 + place * pitch, left + length * rate / max(rates.values())
        is_ours = name.startswith("pinfeed")
        parts += [
            text(left - 8, top + 14, name, "end", is_ours),
            f'<rect x="{left}" y="{top}" width="{end - left:.1f}" height="19" '
            f'fill="{BLUE if is_ours else GREY}"/>',
            text(end + 6, top + 14, number_text(rate), bold=is_ours),
        ]
    return picture(66 + len(rates) * pitch, parts)


def curves(rates: dict[str, dict[int, float]], counts: list[int]) -> str:
    """Against the worker counts, at equal distances."""
    left, right, top, bottom = 75, 505, 40, 270
    most = max(rate for curve in rates.values() for rate in curve.values())
    unit = 10 ** math.floor(math.log10(most / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 6 * unit * factor >= most)
    steps = math.ceil(most / step)

    def across(count: int) -> float:
        return left + (right - left) * counts.index(count) / max(len(counts) - 1, 1)

    def down(rate: float) -> float:
        return bottom - (bottom - top) * rate / (steps * step)

    parts = [
        text(14, 22, "images/s", bold=True),
        text((left + right) / 2, bottom + 40, "num_workers", "middle", True),
    ]
    parts += [text(across(count), bottom + 20, str(count), "middle") for count in counts]
    for tick in (step * number for number in range(steps + 1)):
        parts += [
            f'<path d="M{left} {down(tick):.0f}H{right}" stroke="#d8dee4"/>',
            text(left - 8, down(tick) + 4, number_text(tick), "end"),
        ]
    for place, (name, curve) in enumerate(rates.items()):
        stroke = f'fill="none" stroke-width="2" stroke="{BLUE if "gpu" in name else ORANGE}"'
        stroke += ' stroke-dasharray="6 4"' * ("not pinned" in name)
        points = " ".join(f"{across(count):.0f},{down(rate):.0f}" for count, rate in curve.items())
        parts += [
            f'<polyline points="{points}" {stroke}/>',
            f'<path d="M{right + 14} {top + 22 * place}h24" {stroke}/>',
            text(right + 44, top + 22 * place + 4, name),
        ]
    return picture(bottom + 54, parts)
