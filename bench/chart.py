"""Draws the cost of a call as bars, in an SVG that reads on light and dark pages."""

from html import escape

WIDTH, LABELS, ROW, TOP = 720, 130, 26, 36
# A bar that is many times the next is cut, so that the others stay readable.
OUTLIER = 3


def draw(bars: dict[str, float]) -> str:
    rows = sorted(bars.items(), key=lambda row: row[1])
    longest = (
        min(rows[-1][1], 1.25 * rows[-2][1]) if rows[-1][1] > OUTLIER * rows[-2][1] else rows[-1][1]
    )
    height = TOP + ROW * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        '<text x="12" y="22" font-weight="600">Nanoseconds per traced call</text>',
    ]
    for index, (name, ns) in enumerate(rows):
        y, length = TOP + ROW * index, (WIDTH - LABELS - 80) * min(ns / longest, 1)
        colour = "#1a7f64" if name.startswith("Fluoro") else "#9aa4af"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{y + 2}" width="{length:.1f}" height="18" rx="2" '
            f'fill="{colour}"/>',
            f'<text x="{LABELS + length + 6:.1f}" y="{y + 15}">{ns:,.0f}</text>',
        ]
        if ns > longest:
            cut = LABELS + length - 40
            parts.append(f'<path d="M{cut:.1f} {y + 22} l8 -22" stroke="#fff" stroke-width="5"/>')
    return "\n".join([*parts, "</svg>\n"])
