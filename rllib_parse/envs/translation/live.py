"""Translates a user's sentences with a trained run, word by word as they arrive."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from rllib_parse.data.texts import listed
from rllib_parse.envs.translation.corpus import Words, read_lines, tokens_of
from rllib_parse.envs.translation.packed import PackedTranslationEnv, extend_output, legal_offers
from rllib_parse.envs.translation.table import ACTIONS, COMMIT, Offer, compute_offers, prefixes_of
from rllib_parse.envs.translation.view import build_view
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

END = "end"  # The action of a sentence's last event, which emits the rest of the translation.
Event = dict[str, str]


class Interpreting:
    """A simultaneous translator that is fed one source word at a time.

    Call `hear` for each token of a sentence and then `finish`, or pass running text to `listen`. Each step
    gives an event, which is a dict of four strings:

    - `word`: the source token that was read, which is empty at the end of a sentence.
    - `action`: "wait", "commit", "next word", "verb" or "end".
    - `guess`: the source word that the agent predicted, if its action used one.
    - `said`: the target words that this step emitted. They are never revised.

    Args:
        run: The folder of a run, or of an export, that was trained with `--env translation`.
        **options: Episode options that override the run's, such as `guesses` or `max_sentence`.

    Raises:
        InputError: If the run cannot be loaded or belongs to another environment, or an option is invalid.
    """

    def __init__(self, run: StrPath, **options: object) -> None:
        from rllib_parse.nn.policy import load_policy

        self.policy = load_policy(Path(run).expanduser())
        family = self.policy.task.family.name
        if family != "translation":
            raise InputError(f"{run} is a {family} run. Train one with --env translation")
        self.env = cast(PackedTranslationEnv, self.policy.make_env(split="all", **options))
        self._precomputed: dict[Words, list[Offer]] = {}
        self._start_sentence()

    def _start_sentence(self) -> None:
        self._source: Words = ()
        self._output: Words = ()
        self._offers: list[Offer] = []

    def prepare(self, sentences: Iterable[Words]) -> None:
        """Translates every prefix of some sentences in advance, in batches.

        This changes no result, and is far quicker than translating each prefix as it is heard.

        Args:
            sentences: Each sentence as a tuple of tokens. They replace those of any earlier call.
        """
        prefixes = (prefix for sentence in sentences for prefix in prefixes_of(sentence))
        self._precomputed = compute_offers(self.env.task.parts, prefixes)

    def hear(self, word: str) -> Event:
        """Reads the next source token, and takes the policy's best action.

        Args:
            word: A single token. Punctuation must have been split off.

        Returns:
            The step's event.

        Raises:
            InputError: If the sentence grows longer than `max_sentence`.
        """
        source = (*self._source, word)
        self.env.options.check_length(len(source))
        all_offers = self._precomputed.get(source) or compute_offers(self.env.task.parts, [source])[source]
        offers = legal_offers(all_offers, self.env.options)
        view = build_view(source, self._output, offers, self._offers)
        scores, _ = self.policy.model.infer(self.env.packed([[view]]))
        self._source = source
        self._offers = offers
        chosen = offers[scores.argmax()]
        return self._emit(word, ACTIONS[chosen.action], chosen)

    def finish(self) -> Event:
        """Ends the sentence, so that the next word starts a new one.

        Returns:
            The "end" event, which emits the rest of the translation.
        """
        event = self._emit("", END, self._offers[COMMIT] if self._offers else Offer(COMMIT))
        self._start_sentence()
        return event

    def listen(self, words: Iterable[str]) -> Iterator[Event]:
        """Translates running text lazily, as it arrives.

        Args:
            words: Pieces of text without spaces, which are tokenised here. A newline ends a sentence, and so
                does the end of the input.

        Yields:
            An event for each token, and one for the end of each sentence.

        Raises:
            InputError: If a sentence grows longer than `max_sentence`.
        """
        for word in words:
            if word == "\n":
                yield self.finish()
            else:
                yield from map(self.hear, tokens_of(word))
        if self._source:
            yield self.finish()

    def _emit(self, word: str, action: str, offer: Offer) -> Event:
        emitted_before = len(self._output)
        self._output = extend_output(self._output, offer.words)
        said = " ".join(self._output[emitted_before:])
        return {"word": word, "action": action, "guess": offer.guess, "said": said}


def translate(
    sentences: str | Iterable[str] = (),
    *,
    run: StrPath,
    file: StrPath | None = None,
    encoding: str | None = None,
    **options: object,
) -> list[Results]:
    """Translates sentences with a trained agent, which reads each of them one word at a time.

    Args:
        sentences: A sentence, or several.
        run: The folder of a run, or of an export, that was trained with `--env translation`.
        file: A text file with a sentence on each line. Its sentences follow `sentences`.
        encoding: The file's encoding, if it is not Unicode.
        **options: Episode options that override the run's, such as `guesses` or `max_sentence`.

    Returns:
        A dict for each sentence, with the tokenised `source`, its `translation`, and the `events` that
        `Interpreting` describes: one for each source token, and one for the end.

    Raises:
        InputError: If there are no sentences, one is too long, or the run is not a translation run.
    """
    sources = [tokens_of(sentence) for sentence in listed(sentences)]
    if file:
        sources += read_lines(file, encoding)
    if not sources:
        raise InputError(
            f"{file}: there is no text in it" if file else "give a sentence, or a --file of them"
        )
    agent = Interpreting(run, **options)
    agent.env.options.check_length(max(map(len, sources)))
    agent.prepare(sources)
    rows = []
    for words in tracked(sources, "Translating"):
        events = [*map(agent.hear, words), agent.finish()]
        translation = " ".join(event["said"] for event in events if event["said"])
        rows.append({"source": " ".join(words), "translation": translation, "events": events})
    return rows
