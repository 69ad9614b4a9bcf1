"""Reads a report as a person or a program would."""

import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from typer.testing import CliRunner

from safe_tui.cli.main import commands

SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.links, self._words = html, set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links.update(value for name, value in attributes if name in ("src", "href"))

    def handle_data(self, data):
        self._words.append(data)

    @property
    def headings(self):
        return re.findall(r"<h2>(?:A?\d\. )?(.*?)</h2>", self.html)

    @property
    def labels(self):
        return re.findall(r"caption.?><strong>((?:Table|Figure) S?\d+)\.<", self.html)

    @property
    def files(self):
        """Those that its tables and figures name, a list for each."""
        return [names.split(", ") for names in re.findall(r'class="file">(.*?)<', self.html)]


def report(bundle, out, *options):
    return CliRunner().invoke(commands, ["report", *map(str, (bundle, "--out", out, *options))])


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def shapes(svg, tag):
    return ElementTree.fromstring(svg).findall(SVG + tag)


def check_whole(page, folder):
    """Its numbers run in order, what it cites is there, and each table and figure has its file."""
    for kind in ("Table ", "Figure ", "Table S", "Figure S"):
        numbers = [int(n) for each in page.labels for n in re.findall(rf"^{kind}(\d+)", each)]
        first = 2 if kind == "Table " and "There is no Table 1" in page.text else 1
        assert numbers == list(range(first, first + len(numbers)))
    cited = set(re.findall(r"(?:Table|Figure) S?\d+", page.text)) - {"Table 1"}
    assert cited <= set(page.labels) and len(page.files) == len(page.labels)
    for name in (name for names in page.files for name in names):
        text = (folder / name).read_text("utf-8")
        if name.endswith(".svg"):
            assert text in page.html and shapes(text, "text")
        else:
            widths = {len(row) for row in csv.reader(text.splitlines())}
            assert len(widths) == 1 and len(text.splitlines()) > 1
    assert not re.search(r"\b(None\b(?!:)|nan\b|inf\b)", page.text)
