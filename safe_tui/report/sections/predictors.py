"""How a table's columns, or images, became the model's inputs."""

from collections.abc import Iterator

from safe_tui.data.tables.findings import CLIP
from safe_tui.report.paper import Cell, Column, Row, Table
from safe_tui.report.words import joined
from safe_tui.study.image_schema import ImageSchema, millimetres, sides
from safe_tui.study.schema import MAX_CATEGORIES, Feature, NumberFeature, TableSchema
from safe_tui.study.settings import Study


def handling(study: Study, data: TableSchema, listed: str) -> Iterator[str]:
    """`listed` is the label of their table."""
    names = f": {joined(each.name for each in data.features)}" * (len(data.features) <= 15)
    yield f"They were fixed before any training{names} ({listed})."
    kinds = {feature.kind for feature in data.features}
    is_regression = study.architecture.is_regression
    if "number" in kinds:
        if is_regression:
            yield "Each number entered as a straight line, in its own units."
        else:
            yield "Numbers were centred and scaled."
        if data.clip:
            yield f"A number further than {CLIP:g} times its scale from its centre was cut there."
    if "category" in kinds:
        but = " but the reference" * is_regression
        yield f"Each category{but} had an indicator of its own."
    if any(isinstance(feature, NumberFeature) and feature.range for feature in data.features):
        yield "A number outside its valid range counted as missing."
    if data.missing_values == "complete-cases":
        yield (
            "A record that lacked any predictor, or had a category that the study does not list, "
            "was left out (a complete-case analysis)."
        )
        return
    yield (
        "No record was left out for a missing predictor. A missing number was set to its centre "
        "and marked by an indicator, and a missing category had an indicator of its own."
    )
    if "category" in kinds and study.format > 1 and not is_regression:
        yield "In training, some categories were blanked at random, as they may be in use."


def table(data: TableSchema) -> Table:
    columns = [
        Column("Type", "text"),
        Column("Categories, or valid range", "text"),
        Column("Codes read as missing", "text"),
        Column("Centre"),
        Column("Scale"),
    ]
    rows = [Row(feature.name, _cells(feature)) for feature in data.features]
    notes = [
        "The names and units are those of the sites' own tables.",
        "A number's centre and scale were fixed in the study's rules, and are not results.",
    ]
    return Table("predictors.csv", "The predictors.", "Predictor", columns, rows, notes)


def _cells(feature: Feature) -> list[Cell | str]:
    missing = ", ".join(feature.missing or ())
    if not isinstance(feature, NumberFeature):
        return ["Category", joined(feature.categories, MAX_CATEGORIES), missing, "", ""]
    valid = "{:,g} to {:,g}".format(*feature.range) if feature.range else "Any"
    return ["Number", valid, missing, Cell.of(feature.centre, ",g"), Cell.of(feature.scale, ",g")]


def preparing(data: ImageSchema) -> Iterator[str]:
    noun, unit = ("volume", "voxels") if data.is_volume else ("image", "pixels")
    colour = "grey" if data.channels == 1 else "colour"
    sizing = "and resized"
    if data.spacing:
        spacing = millimetres(data.spacing)
        sizing = f"resampled to {unit} of {spacing}, and cropped or padded about its centre"
    yield f"Each {noun} was read in {colour}, {sizing} to {sides(data.size)} {unit}."
    if data.window:
        span = "the window from {:,g} to {:,g}".format(*data.window)
    else:
        span = "its own range" if data.intensity == "image" else "the range of its file's bit depth"
    means, spreads = (joined(f"{each:g}" for each in own) for own in (data.mean, data.std))
    yield (
        f"Its intensities were scaled from 0 to 1 over {span}, and then standardised with a mean "
        f"of {means} and a standard deviation of {spreads}."
    )
