"""The usual spellings of a missing value, as `fold` and `value_key` leave them."""

MISSING_WORDS = frozenset(
    {
        *("", "?", "??", ".", "..", "-", "--", "---", "\\n"),
        *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "+nan", "-nan", "nat", "#n/a", "#nv"),
        *("null", "(null)", "<null>", "#null!", "none", "nil"),
        *("missing", "unknown", "not available", "not recorded", "(blank)"),
    }
)
"""Fixed for good: a test set's digest depends on them. New spellings go below."""

EXPORT_CODES = frozenset(
    {
        # REDCap's, which are HL7's null flavours
        *("ni", "unk", "nask", "asku", "nav", "navu", "msk"),
        # TCGA's and cBioPortal's
        *("[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[not reported]"),
        *("'--", "not reported"),
    }
)
"""In a test set's categories these count only where the study lists them, as a draft does."""

ALSO_WORDS = frozenset({"ni", "nav", "msk"})
"""These codes are also real names, such as that of a specialty. Where common, they are kept."""

MISSING = MISSING_WORDS | EXPORT_CODES
