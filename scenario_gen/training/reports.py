"""The progress reports of a stage: losses as CSV and as a TensorBoard log, and grids of sample images."""

import csv
from pathlib import Path

from PIL import Image
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from scenario_gen.io.files import atomic_write_path
from scenario_gen.io.image_grid import make_image_grid
from scenario_gen.models.checkpoint import denormalize_images

_MAX_GRID_WIDTH_PX = 1600
_FLUSH_INTERVAL_S = 10


class TensorBoardLog:
    """Writes a stage's losses as TensorBoard scalars."""

    def __init__(self, stage_directory: Path, loss_history: list[dict[str, float]]) -> None:
        """Restarts the log from `loss_history`, which drops the steps that an interrupted run did not save."""
        for path in stage_directory.glob("events.out.tfevents.*"):
            path.unlink()
        self.stage_name = stage_directory.name
        self.writer = SummaryWriter(str(stage_directory), flush_secs=_FLUSH_INTERVAL_S)
        for row in loss_history:
            self.add_losses(row)

    def add_losses(self, row: dict[str, float]) -> None:
        """Logs one row of the loss history: "step", and the losses by name."""
        for name, value in row.items():
            if name != "step":
                self.writer.add_scalar(f"{self.stage_name}/{name}", value, row["step"])

    def close(self) -> None:
        self.writer.close()


def write_loss_history(loss_history: list[dict[str, float]], stage_directory: Path) -> None:
    column_names = list(dict.fromkeys(name for row in loss_history for name in row))
    with atomic_write_path(stage_directory / "losses.csv") as path, path.open("w", newline="") as file:
        writer = csv.DictWriter(file, column_names)
        writer.writeheader()
        writer.writerows(loss_history)


def write_sample_grid(images_by_title: dict[str, Tensor], path: Path) -> None:
    """Writes a JPEG with one row per title, of as many (B, 3, H, W) images in [-1, 1] as fit."""
    rows = []
    for title, images in images_by_title.items():
        image_count = max(_MAX_GRID_WIDTH_PX // images.shape[-1], 1)
        rows.append((title, [Image.fromarray(image) for image in denormalize_images(images[:image_count])]))
    with atomic_write_path(path) as temporary_path:
        make_image_grid(rows).save(temporary_path, "JPEG", quality=88)
