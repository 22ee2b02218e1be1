"""The stored form of one sample. Its record is written last, so a sample is committed atomically.

The field names of these classes are the file format.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.labels import OMIT_IF_NONE, BoundingBox, Label, Mask
from scenario_gen.core.seeds import derive_seed
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.paths import make_slug

# Validated when a record is read, since these values become path components.
_PathComponent = Annotated[str, Field(pattern=r"^[\w-]+$")]
_SAMPLE_PATH_PATTERN = re.compile(r"[a-z]+/([\w-]+/[\w.-]+)")


@dataclass(frozen=True)
class HallucinatedObject:
    """An object that a diffusion model generated and that is not in the scene."""

    class_name: str  # one of the classes that the verifier predicted for it
    mask: Mask
    bbox: BoundingBox
    area: int


@dataclass(frozen=True)
class Verification:
    """The verification result of one diffusion image. Each label has its own `verdict`."""

    passed: bool
    attempts: int
    invented: tuple[HallucinatedObject, ...]


@dataclass(frozen=True)
class LightingRecord:
    """The parameters that reproduce the lighting of a ray-traced sample."""

    seed: int
    conditions: dict[str, Any]


@dataclass(frozen=True)
class ImageRecord:
    """One camera's image of a sample, with its calibration and labels."""

    file: str  # relative to the dataset's root, like every path in a record
    camera: str
    lens: dict[str, Any]
    camera_to_ego: list[list[float]]
    labels: tuple[Label, ...]
    layers: dict[str, str]  # paths by layer name
    ego_mask: Mask | None = None
    timestamp_us: int | None = None  # of a real image, if its source has one
    caption: str | None = None  # from a vision-language model
    verification: Verification | None = None
    source_file_name: Annotated[str | None, OMIT_IF_NONE] = None  # of an imported image, relative to its directory
    # False if an object in the image may have no label. Only that value is stored.
    labels_complete: Annotated[bool, Field(exclude_if=bool)] = True

    @classmethod
    def from_camera(
        cls, camera: Camera, split: str, sample_id: str, labels: Iterable[Label], **fields: Any
    ) -> "ImageRecord":
        """Builds the record of the image of `camera` in the sample `sample_id` of `split`, with optional `fields`."""
        return cls(
            file=build_sample_path("images", split, sample_id, f"-{make_slug(camera.name)}.jpg"),
            camera=camera.name,
            lens=camera.lens.to_dict(),
            camera_to_ego=camera.ego_from_camera.tolist(),
            labels=tuple(labels),
            layers=fields.pop("layers", {}),
            ego_mask=camera.ego_mask,
            **fields,
        )

    @property
    def failed_verification(self) -> bool:
        """Whether the image contradicts its labels, which excludes it from training and scoring."""
        return self.verification is not None and not self.verification.passed

    @property
    def hallucinated_objects(self) -> tuple[HallucinatedObject, ...]:
        return self.verification.invented if self.verification else ()

    @property
    def size_px(self) -> tuple[int, int]:
        """The width and the height."""
        width, height = self.lens["size_px"]
        return width, height

    def to_camera(self) -> Camera:
        return Camera(self.camera, make_lens(**self.lens), np.array(self.camera_to_ego), self.ego_mask)


@dataclass(frozen=True)
class Record:
    """One sample: the images of all cameras in one scene at one time."""

    id: _PathComponent
    scenario: str
    scene: str
    split: _PathComponent
    renderer: str
    label_source: str
    conditions: dict[str, str]
    caption: str
    time_s: float
    sweep: dict[str, Any]
    unmatched_edits: tuple[int, ...]
    pictures: tuple[ImageRecord, ...]
    scene_file: str | None
    digests: dict[str, str]  # the SHA-256 of every file of the sample, by path
    captioner: str | None = None
    agreement: tuple[tuple[float, float], ...] | None = None  # box and mask IoU of each official front-camera label
    lighting: LightingRecord | None = None
    ego_size_m: tuple[float, float, float] | None = None  # set if the ego body is rendered
    source_sample: str | None = None  # the id of the stored sample that this one re-renders
    assets: dict[str, str] = field(default_factory=dict)  # paths of the outputs in docs/immersive.md, by name
    unseen_actors: tuple[str, ...] = ()  # the named actors of the spec that are visible in no image
    source_checksum: Annotated[str | None, OMIT_IF_NONE] = None  # of the inputs of a frame from `import images`

    def get_image_caption(self, image_record: ImageRecord) -> str:
        """Returns the caption of `image_record`. The template comes first, so that conditions still steer training."""
        return f"{self.caption}. {image_record.caption}" if image_record.caption else self.caption

    def has_valid_paths(self) -> bool:
        """Returns whether every referenced file has a checksum, and a path that matches the id and the split."""
        referenced_paths = {self.scene_file, *self.assets.values()} - {None}
        for image_record in self.pictures:
            referenced_paths.update((image_record.file, *image_record.layers.values()))
        if not referenced_paths <= self.digests.keys():
            return False
        matches = (_SAMPLE_PATH_PATTERN.fullmatch(path) for path in self.digests)
        return all(match and match[1].startswith(f"{self.split}/{self.id}") for match in matches)

    def remap_path(self, relative_path: str, sample_id: str, split: str) -> str:
        """Returns the path that this sample's file `relative_path` has under another `sample_id` and `split`."""
        directory, _, filename = relative_path.split("/")
        return build_sample_path(directory, split, sample_id, filename.removeprefix(self.id))

    def rename_sample(self, sample_id: str, split: str) -> "Record":
        """Returns a copy with another `sample_id` and `split`, and the corresponding paths."""
        new_paths = {path: self.remap_path(path, sample_id, split) for path in self.digests}
        image_records = tuple(
            replace(
                image_record,
                file=new_paths[image_record.file],
                layers={name: new_paths[path] for name, path in image_record.layers.items()},
            )
            for image_record in self.pictures
        )
        return replace(
            self,
            id=sample_id,
            split=split,
            pictures=image_records,
            scene_file=self.scene_file and new_paths[self.scene_file],
            assets={name: new_paths[path] for name, path in self.assets.items()},
            digests={new_paths[path]: checksum for path, checksum in self.digests.items()},
        )


@dataclass(frozen=True)
class Sample:
    """A record with the content of its files, by relative path."""

    record: Record
    files: dict[str, bytes]

    @classmethod
    def with_checksums(cls, record: Record, files: dict[str, bytes]) -> "Sample":
        """Builds a sample from `record`, whose `digests` are replaced by the checksums of `files`."""
        return cls(replace(record, digests={}), {}).with_files(files)

    def with_files(self, files: dict[str, bytes], **changes: Any) -> "Sample":
        """Returns a copy that also has `files` and their checksums, with `changes` applied to its record."""
        digests = self.record.digests | {path: compute_sha256(content) for path, content in files.items()}
        return Sample(replace(self.record, digests=digests, **changes), self.files | files)


RECORD_ADAPTER = TypeAdapter(Record)


def build_sample_path(directory: str, split: str, sample_id: str, suffix: str) -> str:
    """Returns the relative path of the file of `sample_id` in `split` that has `suffix`, under `directory`."""
    return f"{directory}/{split}/{sample_id}{suffix}"


def get_split(scene_id: str, fractions: dict[str, float]) -> str:
    """Selects a split with probability `fractions` from a hash of `scene_id`, so it is stable across runs."""
    names = sorted(name for name, fraction in fractions.items() if fraction > 0)
    edges = np.cumsum([fractions[name] for name in names[:-1]])
    return names[np.searchsorted(edges, derive_seed("split", scene_id) / 2**63, side="right")]
