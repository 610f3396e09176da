"""The translation family's Gymnasium environments, single and vector."""

from typing import Any

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.plain_family import PlainPadding
from rllib_parse.core.rendering import Step
from rllib_parse.envs.translation.packed import PackedTranslationEnv
from rllib_parse.envs.translation.table import ACTIONS


class TranslationPadding(PlainPadding):
    """Pads translation observations. By default there is a row of `candidates` for each action."""

    env: PackedTranslationEnv

    def __init__(self, capacity: int | None = None, **keywords: Any) -> None:
        super().__init__(PackedTranslationEnv, capacity or len(ACTIONS), **keywords)

    def _describe_step(self, slot: int, choices: list[int]) -> Step:
        """Describes the last of `choices` by the source so far, with any guess, and the output so far."""
        source = self.env.playing(slot)
        step = len(choices) - 1
        offer = source.offers[step][choices[step]]
        heard = list(source.words[: step + 1])
        if offer.guess:
            heard.append(f"[{offer.guess}?]")
        said = source.output_after(choices)
        return Step(ACTIONS[offer.action], f"{' '.join(heard)} > {' '.join(said)}", source.reward(step, said))


class TranslationEnv(ParsingEnv):
    """Decide when to speak, while a source arrives a word at a time.

    **Actions:** 0 waits, and 1 commits to a translation of the words so far. 2 first adds a guess at the
    next word, and 3 a guess at the clause's final verb. `obs["action_mask"]` masks a guess that is not on
    offer. With `guesses="verb"`, the verb is 2. Nothing said is taken back. After the last word, the rest is
    said.

    **The observation** holds a `state` row, a row of `candidates` for each action, and `action_mask`, as
    integer arrays. `view.COLUMNS` names their columns.

    **Rewards** are latency-BLEU: after each word, the smoothed BLEU of the output so far, from 0 to 1, over
    the source's length. The last step adds the final BLEU times `final_weight`. A masked action earns -2,
    and changes nothing.

    **The episode terminates** after the last word, and is truncated at `step_limit`. The last `info` has the
    translation as `parse`, and the episode's `return` and `regret`.

    **Id:** `rllib_parse/Translation-v0`. The keywords are those of `PackedTranslationEnv`.
    """

    padding_class = TranslationPadding


class TranslationVectorEnv(ParsingVectorEnv):
    """Many copies of `TranslationEnv`."""

    padding_class = TranslationPadding
