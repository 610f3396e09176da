"""The chart's Gymnasium environments, single and vector."""

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.envs.chart.kernels.edges import Action
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.padding import ChartPadding


class ChartEnv(ParsingEnv):
    """Parse a sentence, read one word at a time, by building a left-corner chart.

    **Actions:** 0 scans the next word. The numbers from 1 on stand for the licensed predict and complete
    actions, oldest first. `obs["action_mask"]` marks the licensed ones.

    **The observation** holds `words` and `edges` (with `word_count` and `edge_count`), `candidates`,
    `action_mask` and `end_seen`, as integer arrays. Nothing in it depends on an unread word.

    **Rewards** are 5 for the finishing edge, -0.25 for an edge that some parse uses, -0.75 for any
    other edge, and -2 for a failed scan or a masked action.

    **The episode terminates** on a complete edge for the start symbol over the whole sentence, or when
    nothing is licensed. It is truncated at `step_limit` or `capacity`. The last `info` has the `parse`
    or the `reason` that there is none, and the episode's `return`, `steps` and `regret`.

    **Variants:** `target="gold"` rewards only the treebank's tree, and `reading="self-paced"` licenses
    scan only once the last word is attached.

    **Ids:** `rllib_parse/Height4-v0` to `rllib_parse/Height8-v0`, `rllib_parse/Chart-v0`, and the
    tracks' `Paper-v0`, `Sparse-v0`, `Treebank-v0` and `Transfer-v0`. The keywords are
    those of `PackedChartEnv`.
    """

    padding_class = ChartPadding
    packed: PackedChartEnv

    def licensed_actions(self) -> dict[int, Action]:
        """Returns a description of each licensed action, by its number."""
        return dict(enumerate(self.packed.actions(0), self._first_action))

    def steps_to_go(self) -> int | float:
        """Returns the fewest actions that finish from here, or infinity if the sentence has no parse."""
        steps, _ = self.packed.shortest_finish(0)
        return steps

    def oracle_actions(self) -> list[int]:
        """Returns every action that begins a shortest finish."""
        _, choices = self.packed.shortest_finish(0)
        return (choices + self._first_action).tolist()


class ChartVectorEnv(ParsingVectorEnv):
    """Many copies of `ChartEnv`, stepped in one compiled call."""

    padding_class = ChartPadding
