"""A finished model in forms that work without SaFE."""

from safe_tui.export.export_format import ExportFormat
from safe_tui.export.json_format import JsonFormat
from safe_tui.export.onnx_format import OnnxFormat

__all__ = ["FORMATS", "ExportFormat"]

FORMATS: dict[str, ExportFormat] = {"onnx": OnnxFormat(), "json": JsonFormat()}
