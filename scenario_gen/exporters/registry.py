"""The table from name to exporter."""

from scenario_gen.exporters.base import ExporterFactory
from scenario_gen.exporters.coco import CocoExporter
from scenario_gen.exporters.yolo import YoloExporter

EXPORTERS: dict[str, ExporterFactory] = {"coco": CocoExporter, "yolo": YoloExporter}


def register_exporter(name: str, factory: ExporterFactory) -> None:
    """Adds the export format `name` to every dataset that this process writes afterwards.

    `factory` takes an `ExportContext` and returns an `Exporter`; it is called once per pass over the records.
    Raises ValueError if another factory is registered under `name`.
    """
    if EXPORTERS.setdefault(name, factory) is not factory:
        raise ValueError(f"name must not be that of a registered exporter ({', '.join(EXPORTERS)}); got '{name}'.")
