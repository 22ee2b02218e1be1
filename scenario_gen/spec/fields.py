"""Field types and checks that the sections of a spec share."""

from typing import Annotated

from pydantic import Field

from scenario_gen.spec.validation import SpecError, StrictModel

CoordinateMeters = Annotated[float, Field(ge=-1000, le=1000)]
LengthMeters = Annotated[float, Field(ge=0.01, le=200)]
SpeedKmh = Annotated[float, Field(ge=-300, le=300)]
Point2D = tuple[CoordinateMeters, CoordinateMeters]
Point3D = tuple[CoordinateMeters, CoordinateMeters, CoordinateMeters]
Size3D = tuple[LengthMeters, LengthMeters, LengthMeters]


def require_exactly_one(model: StrictModel, *names: str) -> None:
    """Raises ValueError unless exactly one of the fields `names` of `model` is set."""
    set_names = [name for name in names if getattr(model, name) is not None]
    if len(set_names) != 1:
        raise ValueError(f"give exactly one of {', '.join(names)}; got {', '.join(set_names) or 'none'}.")


def reject_fields(model: StrictModel, names: set[str], message: str) -> None:
    """Raises SpecError with `message` if any of the fields `names` of `model` is set."""
    if set_names := names & model.model_fields_set:
        raise SpecError((min(set_names),), message)
