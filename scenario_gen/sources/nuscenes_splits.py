"""nuScenes' official train and validation split, for grids whose path names a scene or a log."""

import re

from scenario_gen.dataset.records import get_split

# The scene numbers of nuscenes.utils.splits in nuscenes-devkit 1.2, which is an optional dependency.
_SCENE_RANGES = {
    "train": """
        1-2 4-11 19-34 41-76 120-135 138-139 149-152 154-155 157-168 170-185 187-188 190-196 199-200 202-204 206-214
        218-220 222 224-264 283-306 315-318 321 323-324 328 347-386 388-403 405-408 410-459 461-465 467-469 471-472
        474-480 499-502 504-515 517-518 525-539 541-546 566 568 570-578 580 582-600 639-679 681 683-689 695-698 700-701
        703-719 726-728 730-731 733-741 744 746-747 749-752 757-765 767-769 786-787 789-792 803-806 808-813 815-817
        819-822 847-856 858 860-866 868-873 875-878 880 882-903 945 947 949 952-953 955-961 975-984 988-992 994-1025
        1044-1058 1074-1102 1104-1110
    """,
    "val": """
        3 12-18 35-36 38-39 92-110 221 268-278 329-332 344-346 519-524 552-565 625-627 629-630 632-638 770-771 775
        777-778 780-784 794-800 802 904-917 919-931 962-963 966-969 971-972 1059-1073
    """,
}
# nuScenes splits by log. These are the validation logs in the `split_map` of an earlier revision of that module.
_VALIDATION_LOGS = {
    "n008-2018-07-20-13-54-16",
    "n008-2018-08-01-15-16-36",
    "n008-2018-08-22-15-53-49",
    "n008-2018-08-28-16-43-51",
    "n008-2018-08-30-10-33-52",
    "n008-2018-08-30-15-31-50",
    "n008-2018-08-31-11-37-23",
    "n008-2018-09-18-14-35-12",
    "n008-2018-09-18-15-12-01",
    "n015-2018-07-11-11-54-16",
    "n015-2018-07-16-11-49-16",
    "n015-2018-07-18-11-41-49",
    "n015-2018-07-24-10-42-41",
    "n015-2018-08-02-17-16-37",
    "n015-2018-09-25-13-17-43",
    "n015-2018-10-02-10-50-40",
    "n015-2018-10-08-15-36-50",
    "n015-2018-10-08-15-44-23",
    "n015-2018-11-21-19-21-35",
}


def get_official_split(scene_id: str) -> str | None:
    """Returns "train" or "val" for the `scene_id` of a nuScenes scene or log, and None for any other."""
    if match := re.match(r"nuscenes-(n0(?:08|15)-2018(?:-\d\d){5})", scene_id):
        return "val" if match[1] in _VALIDATION_LOGS else "train"
    if match := re.fullmatch(r"nuscenes-scene-(\d{4})", scene_id):
        for split, ranges in _SCENE_RANGES.items():
            for first, last in re.findall(r"(\d+)-?(\d*)", ranges):
                if int(first) <= int(match[1]) <= int(last or first):
                    return split
    return None


def get_grid_split(scene_id: str, split_fractions: dict[str, float]) -> str:
    """Returns the split of a grid with `scene_id`.

    If `split_fractions` has `train` and another split, official training scenes go to `train`, and official
    validation scenes are divided among the others. All other cases follow `split_fractions` alone.
    """
    official_split = get_official_split(scene_id)
    held_out = {name: fraction for name, fraction in split_fractions.items() if name != "train" and fraction}
    if official_split is None or not held_out or not split_fractions.get("train"):
        return get_split(scene_id, split_fractions)
    if official_split == "train":
        return "train"
    return get_split(scene_id, {name: fraction / sum(held_out.values()) for name, fraction in held_out.items()})
