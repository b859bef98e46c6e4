"""Writing runs in the formats that other programs read, as a stream."""

from base_station.export.destination import FORMATS, export
from base_station.export.run_records import RunRecords

__all__ = ["FORMATS", "RunRecords", "export"]
