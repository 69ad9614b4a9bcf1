"""The comparison as an SVG file: a panel for each method, with retraining marked on its bars."""

import math
from collections.abc import Sequence

import jinja2

from safe_tui.cli.simulate.tables import METHODS, figure, title, true_shares
from safe_tui.cli.value.tables import Json
from safe_tui.report.charts import Axis
from safe_tui.report.outputs import OutputFile
from safe_tui.text import printable

PLOT_FILE = OutputFile(
    "plot",
    "--plot",
    start='<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ',
    mark=": each method's shares against retraining</title>",
)
_ACROSS = 4
_NAME_LENGTH = 16
# A panel's bars span 200 units, and a site's line is 20 high.
_TEMPLATE = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {{ width }} {{ height }}" role="img"
     width="{{ width }}" font-family="sans-serif" font-size="12" fill="#1f2933">
<title>{{ title }}: each method's shares against retraining</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold">{{ title }}</text>
<text x="12" y="42">Bars are each method's shares of the total, in percent. \
Black marks are the shares under retraining.</text>
{% for panel in panels %}
<g transform="translate({{ 120 + 232 * (loop.index0 % across) }} \
{{ 104 + pitch * (loop.index0 // across) }})">
  <text y="-26" font-weight="bold">{{ panel.name }}</text>
  <text y="-10" fill="#52606d">{{ panel.verdict }}</text>
  {% for at, label in panel.axis.ticks %}
  <line x1="{{ 2 * at }}" x2="{{ 2 * at }}" y2="{{ 20 * names|length }}" stroke="#e4e7eb"/>
  <text x="{{ 2 * at }}" y="{{ 20 * names|length + 14 }}" text-anchor="middle" font-size="10"
        fill="#52606d">{{ label }}</text>
  {% endfor %}
  {% for share in panel.shares %}
  {% set start, end = [panel.axis.at(0), panel.axis.at(share)]|sort %}
  <rect x="{{ 2 * start }}" y="{{ 20 * loop.index0 + 4 }}" height="12"
        width="{{ (2 * (end - start))|round(2) }}" fill="{{ panel.colour }}"/>
  {% endfor %}
  {% for share in truth %}
  <rect x="{{ (2 * panel.axis.at(share) - 1)|round(2) }}" y="{{ 20 * loop.index0 + 1 }}"
        width="2" height="18" fill="#000"/>
  {% endfor %}
  {% for name in names if panel.is_named %}
  <text x="-10" y="{{ 20 * loop.index0 + 14 }}" text-anchor="end">{{ name }}</text>
  {% endfor %}
</g>
{% endfor %}
</svg>
"""


def draw(answer: Json) -> str:
    names = [printable(site["name"]) for site in answer["retrained"]["sites"]]
    truth, entries = _percent(true_shares(answer)), answer["comparison"]
    # Leave-one-out can be wildly off, and would squash every other panel.
    tame = [s for e in entries if e["method"] != "leave-one-out" for s in _percent(e["shares"])]
    panels = [
        {
            "name": METHODS[entry["method"]],
            "verdict": f"Worst error {figure(entry['worst_share_error'], '.2f')} points"
            if entry["worst_share_error"] is not None
            else "No positive total to share",
            "shares": _percent(entry["shares"]),
            "axis": Axis.over([0, *truth, *tame, *_percent(entry["shares"])], least_step=1),
            "colour": "#2680c2" if entry["method"] == "safe" else "#9fb3c8",
            "is_named": at % _ACROSS == 0,
        }
        for at, entry in enumerate(entries)
    ]
    pitch = 20 * len(names) + 76
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return templates.from_string(_TEMPLATE).render(
        title=title(answer),
        names=[n if len(n) <= _NAME_LENGTH else f"{n[: _NAME_LENGTH - 1]}…" for n in names],
        truth=truth,
        panels=panels,
        across=_ACROSS,
        pitch=pitch,
        width=120 + 232 * _ACROSS,
        height=60 + pitch * math.ceil(len(panels) / _ACROSS),
    )


def _percent(shares: Sequence[float] | None) -> list[float]:
    return [100 * share for share in shares or ()]
