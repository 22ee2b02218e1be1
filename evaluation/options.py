"""Option defaults. The command line imports this module, so it imports no numerical library."""

from dataclasses import dataclass

from scenario_gen.core.errors import InputError

DEFAULT_TOLERANCE = 0.02


@dataclass(frozen=True)
class TrainingOptions:
    """The hyperparameters that all training runs of a comparison have in common."""

    init: str = "coco"
    steps: int = 2000
    batch: int = 16
    image_px: int = 640
    crop_px: int | None = None

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise InputError(f"steps must be at least 1; got {self.steps}.")
        if self.batch < 2:
            raise InputError(f"batch must be at least 2; got {self.batch}.")
        if self.image_px % 32 or not 64 <= self.image_px <= 4096:
            raise InputError(f"image_px must be a multiple of 32 in [64, 4096]; got {self.image_px}.")
        if self.crop_px is not None and (self.crop_px % 32 or not 64 <= self.crop_px <= self.image_px):
            raise InputError(f"crop_px must be a multiple of 32 in [64, {self.image_px}]; got {self.crop_px}.")
