"""Keeps users' and peers' text inert wherever it is written."""


def printable(text: str) -> str:
    """Replace what a terminal would act on: escape sequences, line breaks, bidi overrides."""
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def spreadsheet_cell(text: str) -> str:
    """Text for a CSV cell that a spreadsheet will not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
