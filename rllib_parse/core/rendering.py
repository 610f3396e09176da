"""Renders an episode as a text table of its actions, their effects and their rewards."""

from typing import NamedTuple


class Step(NamedTuple):
    """One line of a rendered episode."""

    action: str
    added: str  # What the action added to the state, such as a word or an edge.
    reward: float


def as_table(steps: list[Step]) -> str:
    """Returns a table with a heading, a numbered line for each step, and a last line with the return."""
    rows = [("", "action", "state", "reward")]
    rows += [
        (f"{number}.", step.action, step.added, f"{step.reward:.2f}") for number, step in enumerate(steps, 1)
    ]
    rows += [("", "return", "", f"{sum(step.reward for step in steps):.2f}")]
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return "".join(
        f"{number:>{widths[0]}}  {action:<{widths[1]}}  {added:<{widths[2]}}  {reward:>{widths[3]}}\n"
        for number, action, added, reward in rows
    )
