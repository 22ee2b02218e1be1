"""Plans and performs the copy of several datasets into one."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from scenario_gen.core.errors import InputError
from scenario_gen.core.resume import process_pending
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import RECORD_ADAPTER, Record, Sample
from scenario_gen.dataset.scene_ids import unify_scene_ids
from scenario_gen.io.hashing import compute_sha256


@dataclass(frozen=True)
class CopyOperation:
    """The copy of the sample `source_id` of `source` to `target_id`."""

    source: Dataset
    source_id: str
    target_id: str


class MergePlan:
    """The id and split of each sample of `sources` in the merged dataset, without the sample ids in `leave_out`."""

    def __init__(self, sources: Sequence[Dataset], leave_out: Set[str]) -> None:
        self.counts = {"duplicates": 0, "moved_to_another_split": 0, "left_out": 0}
        self.split_by_scene: dict[str, str] = {}
        # Keyed by the target id in lower case, since some file systems are case-insensitive.
        self.copy_operations: dict[str, CopyOperation] = {}
        record_hashes: dict[str, None] = {}  # an ordered set
        source_splits: list[tuple[str, str]] = []  # the scene and split of each sample to copy
        for source_index, source in enumerate(sources):
            for record in source:
                # A scene that any source holds out stays held out, since training on it would inflate scores there.
                if self.split_by_scene.get(record.scene, "train") == "train":
                    self.split_by_scene[record.scene] = record.split
                record_hash = _hash_record_content(record)
                if record.id in leave_out:
                    self.counts["left_out"] += 1
                elif record_hash in record_hashes:
                    self.counts["duplicates"] += 1
                else:
                    record_hashes[record_hash] = None
                    source_splits.append((record.scene, record.split))
                    self._add_copy_operation(source, record.id, collision_suffix=f"_{source_index + 1}")
        self._unify_splits()
        self.counts["moved_to_another_split"] = sum(
            self.split_by_scene[scene] != split for scene, split in source_splits
        )
        assignments = repr((self.split_by_scene, list(self.copy_operations)))
        self.content_hash = compute_sha256("".join(record_hashes) + assignments)[:16]

    def _unify_splits(self) -> None:
        """Gives one split to ids that can be the same scene: the first held-out one, or else `train`."""
        keys = unify_scene_ids(self.split_by_scene)
        split_by_key = {
            keys[scene]: split for scene, split in reversed(self.split_by_scene.items()) if split != "train"
        }
        self.split_by_scene = {scene: split_by_key.get(key, "train") for scene, key in keys.items()}

    def _add_copy_operation(self, source: Dataset, source_id: str, collision_suffix: str) -> None:
        target_id = source_id
        while target_id.lower() in self.copy_operations:
            target_id += collision_suffix
        self.copy_operations[target_id.lower()] = CopyOperation(source, source_id, target_id)

    def copy_samples(self, target: Dataset) -> None:
        """Copies the samples into `target`, except those that an interrupted merge has already copied."""
        existing_ids = set(target.list_sample_ids())
        operations = self.copy_operations.values()
        slowest_dataset = next((operation.source for operation in operations if operation.source.is_remote), target)

        def is_copied(operation: CopyOperation) -> bool:
            return operation.target_id in existing_ids and target.is_sample_valid(operation.target_id)

        def copy_sample(operation: CopyOperation) -> None:
            target_id = operation.target_id
            record = operation.source.read_record(operation.source_id)
            split = self.split_by_scene[record.scene]
            source_files = operation.source.read_sample(record).files
            files = {record.remap_path(path, target_id, split): content for path, content in source_files.items()}
            target.commit_sample(Sample(record.rename_sample(target_id, split), files))

        process_pending(operations, is_copied, partial(slowest_dataset.store.map_items, copy_sample), "samples")


def collect_source_failures(sources: Sequence[Dataset]) -> dict[str, str]:
    """Returns the messages of the failed samples of `sources`. Raises InputError if a source's run did not finish."""
    failures: dict[str, str] = {}
    for source in sources:
        source_failures = source.manifest.get("failures", {})
        if not source.manifest.get("complete") and not source_failures:
            raise InputError(f"{source.store}: the run that writes it did not finish. Resume that run first.")
        failures |= {f"{sample_id} in {source.store}": message for sample_id, message in source_failures.items()}
    return failures


def _hash_record_content(record: Record) -> str:
    """Hashes `record` without its id and split, so that identical samples have equal hashes."""
    anonymous_record = replace(record.rename_sample("", ""), unmatched_edits=(), unseen_actors=())
    return compute_sha256(RECORD_ADAPTER.dump_json(anonymous_record))[:32]
