"""The usual spellings of a missing value, as `fold` and `value_key` leave them."""

MISSING = frozenset(
    {
        *("", "?", "??", ".", "..", "-", "--", "---", "\\n"),
        *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "+nan", "-nan", "nat", "#n/a", "#nv"),
        *("null", "(null)", "<null>", "#null!", "none", "nil"),
        *("missing", "unknown", "not available", "not recorded", "(blank)"),
    }
)
