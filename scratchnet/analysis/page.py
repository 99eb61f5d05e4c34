"""Pieces of a self-contained HTML page. Everything that comes from users is escaped here."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from html import escape

import matplotlib
from matplotlib.figure import Figure

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 58rem; margin: 2rem auto; padding: 0 1rem }
h2 { border-bottom: 1px solid #ccc; margin-top: 2.5rem }
img { display: block; max-width: 100%; margin: 1.2rem auto }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .9rem; border-bottom: 1px solid #e3e3e3; text-align: left; overflow-wrap: anywhere }
pre { overflow-x: auto; background: #f5f5f5; padding: 1rem; font-size: 14px }
.notice { background: #fff4d6; border-left: 4px solid #d99a00; padding: .7rem 1rem }
"""


def page(title: str, parts: Iterable[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{element('title', title)}\n<style>{STYLE}</style>\n{element('h1', title)}\n"
        + "\n".join(parts)
        + "\n</html>\n"
    )


def element(tag: str, text: object, attributes: str = "") -> str:
    return f"<{tag}{' ' * bool(attributes)}{attributes}>{escape(str(text))}</{tag}>"


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    lines = ["".join(element("th", name) for name in header)] if header else []
    lines += [element("th", first) + "".join(element("td", cell) for cell in rest) for first, *rest in rows]
    return "<table>\n" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "\n</table>"


def picture(figure: Figure) -> str:
    """As SVG whose text the browser draws, so that names in any script show."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "scratchnet"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", metadata={"Date": None}, bbox_inches="tight")
    title = figure.get_suptitle() or figure.axes[0].get_title()
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}">'
