"""The benchmark's divisions, which say how much of an agent's skill was given to it, and not learned."""

from rllib_parse.utils.errors import InputError

RAW = "raw"  # A learned network over the observation.
FEATURES = "features"  # Hand-made features or heuristics, with or without learning.
SEARCH = "search"  # A parser runs inside the agent.
DIVISIONS = (RAW, FEATURES, SEARCH)
NO_DIVISION = f"it declares no division ({', '.join(DIVISIONS)})"  # Why such a result is not listed.


def checked_division(division: object) -> str | None:
    """Returns a division that a user declared, or None for none. Raises `InputError` for an unknown one."""
    if division is not None and division not in DIVISIONS:
        raise InputError(f"bad value {division!r} for 'division': give {', '.join(DIVISIONS)}")
    return None if division is None else str(division)


def division_of_network(has_cues: bool | None) -> str | None:
    """Returns the division of a model that does not search, or None if its inputs are not known."""
    if has_cues is None:
        return None
    return FEATURES if has_cues else RAW
