"""The agenda's Gymnasium environments, single and vector."""

from typing import Any

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.plain_family import ColumnsPadding
from rllib_parse.core.rendering import Step
from rllib_parse.envs.agenda.agenda import OFFERED
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.transitions import ACTION, READ


class AgendaPadding(ColumnsPadding[PackedAgendaEnv]):
    """Pads agenda observations. By default there is a row of `candidates` for each state on offer."""

    def __init__(self, capacity: int | None = None, **keywords: Any) -> None:
        super().__init__(PackedAgendaEnv(**keywords), PackedAgendaEnv.columns, capacity or OFFERED)

    def steps(self, slot: int) -> list[Step]:
        """Describes each expansion, and then the rest of the return."""
        env = self.env
        words = env.playing(slot).words
        cost = env.options.expansion_cost
        steps = [
            Step(env.model.inventory.action_name(action), " ".join(words[:words_read]), -cost)
            for action, words_read in env.search(slot).states[1:, [ACTION, READ]].tolist()
        ]
        other_rewards = env.metrics(slot)["return"] + cost * len(steps)
        if abs(other_rewards) > 1e-9:
            steps.append(Step("the tree, and masked actions", "", other_rewards))
        return steps


class AgendaEnv(ParsingEnv):
    """Choose which analysis of a sentence to pursue, on the agenda of a generative left-corner reader.

    **Actions** expand one of up to four states: the likeliest of each of the best numbers of words read. They
    stand in order of probability, so 0 is best-first search. `obs["action_mask"]` marks those on offer. For
    each 8 expansions that a word has taken, an action holds for one more, until a new word is read.

    **The observation** holds a `state` row, a row of `candidates` for each action, and `action_mask`, as
    integer arrays. `agenda.STATE_COLUMNS` and `agenda.CANDIDATE_COLUMNS` name their columns.

    **Rewards:** an expansion costs `expansion_cost`, and the last also earns the tree's F1 times its words. A
    masked action earns -2, and changes nothing.

    **The episode terminates** when a state that spans the sentence is expanded, and is truncated at
    `step_limit`. The last `info` has the `parse`, and the episode's `return` and `steps`.

    **Id:** `rllib_parse/Agenda-v0`. The keywords are those of `PackedAgendaEnv`.
    """

    padding_class = AgendaPadding


class AgendaVectorEnv(ParsingVectorEnv):
    """Many copies of `AgendaEnv`."""

    padding_class = AgendaPadding
