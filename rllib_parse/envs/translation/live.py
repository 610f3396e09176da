"""Translates a user's own sentences, as their words arrive."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from rllib_parse.data.texts import listed
from rllib_parse.envs.translation.corpus import Words, read_lines, tokens_of
from rllib_parse.envs.translation.packed import PackedTranslationEnv
from rllib_parse.envs.translation.sentence import extended, licensed
from rllib_parse.envs.translation.table import ACTIONS, COMMIT, Offer, offers_after, prefixes_of
from rllib_parse.envs.translation.view import view_of
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import tracked

END = "end"  # In place of an action, where the rest is said.
Event = dict[str, str]


class Interpreting:
    """A run's agent at work. An event has the `word` heard, the `action`, any `guess`, and what it `said`."""

    def __init__(self, run: StrPath, **options: object) -> None:
        from rllib_parse.nn.policy import load_policy

        self.policy = load_policy(Path(run).expanduser())
        if self.policy.task.family.name != "translation":
            raise InputError(
                f"{run} is a {self.policy.task.family.name} run. Train one with --env translation"
            )
        self.env = cast(PackedTranslationEnv, self.policy.make_env(split="all", **options))
        self._ready: dict[Words, list[Offer]] = {}
        self._begin()

    def _begin(self) -> None:
        self._read: Words = ()
        self._said: Words = ()
        self._offers: list[Offer] = []

    def prepare(self, sentences: Iterable[Words]) -> None:
        """It changes no result, and is far quicker than a word at a time."""
        self._ready = offers_after(
            self.env.task.parts, (one for own in sentences for one in prefixes_of(own))
        )

    def hear(self, word: str) -> Event:
        self.env.options.check_length(len(read := (*self._read, word)))
        offered = self._ready.get(read) or offers_after(self.env.task.parts, [read])[read]
        offers = licensed(offered, self.env.options)
        scores, _ = self.policy.model.infer(
            self.env.packed([[view_of(read, self._said, offers, self._offers)]])
        )
        self._read, self._offers, chosen = read, offers, offers[scores.argmax()]
        return self._say(word, ACTIONS[chosen.action], chosen)

    def finish(self) -> Event:
        event = self._say("", END, self._offers[COMMIT] if self._offers else Offer(COMMIT))
        self._begin()
        return event

    def listen(self, words: Iterable[str]) -> Iterator[Event]:
        """A word is any text without spaces, and a newline ends a sentence."""
        for word in words:
            yield from [self.finish()] if word == "\n" else map(self.hear, tokens_of(word))
        if self._read:
            yield self.finish()

    def _say(self, word: str, action: str, offer: Offer) -> Event:
        before, self._said = self._said, extended(self._said, offer.words)
        return {
            "word": word,
            "action": action,
            "guess": offer.guess,
            "said": " ".join(self._said[len(before) :]),
        }


def translate(
    sentences: str | Iterable[str] = (),
    *,
    run: StrPath,
    file: StrPath | None = None,
    encoding: str | None = None,
    **options: object,
) -> list[dict[str, Any]]:
    """For each sentence, and then each line of `file`: its `source`, its `translation` and its `events`.

    The keywords are `TranslationOptions`.
    """
    sources = [*map(tokens_of, listed(sentences))]
    sources += read_lines(file, encoding) if file else []
    if not sources:
        raise InputError(
            f"{file}: there is no text in it" if file else "give a sentence, or a --file of them"
        )
    agent, rows = Interpreting(run, **options), []
    agent.env.options.check_length(max(map(len, sources)))
    agent.prepare(sources)
    for words in tracked(sources, "Translating"):
        events = [*map(agent.hear, words), agent.finish()]
        said = " ".join(event["said"] for event in events if event["said"])
        rows.append({"source": " ".join(words), "translation": said, "events": events})
    return rows
