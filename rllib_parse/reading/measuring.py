"""Computes every measure of texts of any length: the reader's, the language model's and the baseline.

A reading holds its whole search. So a text is cut into *passages* of whole sentences, which are read in
batches, and only their rows are kept.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Literal, NamedTuple, cast

from rllib_parse.data.stimuli import Stimulus, Vocabulary, split_into_sentences
from rllib_parse.data.tokens import words_of
from rllib_parse.envs.agenda.options import GPT2, NO_MODEL
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.reading.columns import ENDS_SENTENCE, NODE_COLUMNS
from rllib_parse.reading.lexical import check_language, lexical_cells, warn_of_rare_words
from rllib_parse.reading.locality import LOCALITY_COSTS
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.protocol import Reader
from rllib_parse.reading.rows import (
    LM_SURPRISAL,
    UNCORRECTED,
    ItemReading,
    Row,
    add_surprisal,
    exceeded_limit,
    load_language_model,
    number_sentences,
    read_sentences,
)
from rllib_parse.reading.structure import add_locality_costs, add_node_counts, likeliest_analyses, tree_rows
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Settings

BATCH_WORDS = 1000  # A passage ends at the first sentence's end past this length, and so does a batch.
EXCERPT_LENGTH = 60
# With no reader, sentences are still split. This vocabulary keeps every word and all punctuation.
ANY_WORDS = cast(Vocabulary, SimpleNamespace(word_numbers={".": 0}, is_open=True))


class Models(NamedTuple):
    """What the measures come from."""

    reader: Reader | None
    language_model: str | None
    language: str  # Of the word frequencies.

    @property
    def vocabulary(self) -> Vocabulary:
        return self.reader.vocabulary if self.reader else ANY_WORDS


class Text(NamedTuple):
    """A text as it was shown, and what the user has said of its sentences."""

    shown: str
    sentence_starts: tuple[int, ...] | None = None  # In words. If None, punctuation decides.
    is_finished: bool = True


class Job(NamedTuple):
    """What to compute for each text."""

    measures: Collection[str]  # Rows may have others too, where those cost nothing.
    samples: int = 0
    seed: int = 0
    trees_at: str | None = None  # Where to list the likeliest trees, if anywhere: "end" or "word".
    must_read_all: bool = False  # Whether a sentence past the reader's limits is an error, or empty rows.


class Measured(NamedTuple):
    """One text's results."""

    rows: list[Row]  # One for each word.
    trees: list[Row]


class _Passage(NamedTuple):
    """Consecutive sentences of a text. Their `owners` count from the passage's first word."""

    text: Text
    words: list[str]
    sentences: list[Stimulus]
    words_before: int
    sentences_before: int


def open_models(
    run: StrPath | None,
    grammar: Grammar | StrPath | None,
    *,
    language_model: str | None,
    only: Literal["surprisal"] | None,
    language: str,
    encoding: str | None,
    options: Settings,
) -> Models:
    """Opens the reader that `read`'s arguments ask for, and chooses the language model."""
    if only not in (None, "surprisal"):
        raise InputError("--only takes surprisal")
    needs_reader = run or (options and not grammar)
    if only and (needs_reader or (language_model == NO_MODEL and not grammar)):
        raise only_surprisal_error()
    check_language(language)
    reader = None
    if grammar or not only:
        reader = open_reader(run, grammar, encoding=encoding, counts_steps=not only, **options)
    name = language_model or (reader.language_model if reader else GPT2)
    return Models(reader, None if name in (None, NO_MODEL) else str(name), language)


def only_surprisal_error() -> InputError:
    """Returns the error for an argument that needs a reader, where `only` has asked for none."""
    return InputError("--only surprisal takes a --language-model or a weighted --grammar, and runs no reader")


def measure_texts(models: Models, names: Mapping[Text, str], job: Job) -> dict[Text, Measured]:
    """Measures each word of the texts. `names` has each text's name for messages."""
    reader = models.reader
    if reader:
        _check_sampling(reader, job.samples, job.seed)
    elif job.samples:
        raise only_surprisal_error()
    passages = [passage for text in names for passage in _passages(text, models.vocabulary)]
    if reader and job.must_read_all:
        _check_limits(reader, passages, names)
    language_model = models.language_model if {LM_SURPRISAL, UNCORRECTED} & {*job.measures} else None
    if language_model:
        load_language_model(language_model)  # Refuses an unusable model before the slow part.

    results = {text: Measured([], []) for text in names}
    for batch in tracked(list(_batches(passages)), "Reading texts"):
        for passage, (rows, trees) in zip(batch, _read_batch(reader, batch, job), strict=True):
            _add_baseline(rows, passage.sentences, models.language)
            for row in (*rows, *trees):
                row["position"] += passage.words_before
                row["sentence_number"] += passage.sentences_before
            results[passage.text].rows.extend(rows)
            results[passage.text].trees.extend(trees)

    rows_by_text = [result.rows for result in results.values()]
    if language_model:
        texts = [text.shown for text in results]
        add_surprisal(rows_by_text, texts, language_model, UNCORRECTED in job.measures)
    if "log_frequency" in job.measures:
        warn_of_rare_words((row["word"] for rows in rows_by_text for row in rows), models.language)
    if reader and reader.vocabulary.is_open:
        _warn_of_another_language(rows_by_text)
    return results


def _check_sampling(reader: Reader, samples: int, seed: int) -> None:
    """Raises `InputError` if the reader cannot take these samples."""
    if samples < 0 or seed < 0:
        raise InputError("the number of samples and the seed must not be negative")
    if samples and not reader.is_stochastic:
        raise InputError("the least-effort policy always reads the same way: leave out --samples")


def _passages(text: Text, vocabulary: Vocabulary) -> Iterator[_Passage]:
    """Splits a text into sentences, and yields them in passages. Each word is in exactly one."""
    words = words_of(text.shown, vocabulary.word_numbers)
    sentences = split_into_sentences(words, vocabulary, text.sentence_starts, text.is_finished)

    def passage(word_stop: int, sentence_stop: int) -> _Passage:
        shifted = [
            Stimulus(sentence.tokens, [word - first_word for word in sentence.owners], sentence.is_finished)
            for sentence in sentences[first_sentence:sentence_stop]
        ]
        return _Passage(text, words[first_word:word_stop], shifted, first_word, first_sentence)

    first_word = first_sentence = 0
    for number in range(1, len(sentences)):
        start = sentences[number].owners[0]
        shares_a_word = sentences[number - 1].owners[-1] == start  # As in `slept.--The`.
        if start - first_word >= BATCH_WORDS and not shares_a_word:
            yield passage(start, number)
            first_word, first_sentence = start, number
    yield passage(len(words), len(sentences))


def _batches(passages: Iterable[_Passage]) -> Iterator[list[_Passage]]:
    batch: list[_Passage] = []
    word_count = 0
    for passage in passages:
        batch.append(passage)
        word_count += len(passage.words)
        if word_count >= BATCH_WORDS:
            yield batch
            batch, word_count = [], 0
    if batch:
        yield batch


def _check_limits(reader: Reader, passages: Iterable[_Passage], names: Mapping[Text, str]) -> None:
    """Raises `InputError` for the first sentence that is too long or too ambiguous for the reader."""
    for passage in passages:
        for tokens, owners in passage.sentences:
            if limit := exceeded_limit(reader, tokens):
                opening = " ".join(passage.words[owners[0] : owners[0] + 6])[:EXCERPT_LENGTH]
                raise InputError(
                    f"{names[passage.text]}, from {opening!r}: {limit}. If punctuation does not end the "
                    "sentences, name a column that numbers them with --sentence-id"
                )


def _read_batch(reader: Reader | None, batch: Sequence[_Passage], job: Job) -> list[Measured]:
    """Returns the reader's rows and trees for each passage. With no reader, the rows have no measures."""
    if not reader:
        return [Measured(_bare_rows(passage), []) for passage in batch]
    words, sentences = [passage.words for passage in batch], [passage.sentences for passage in batch]
    items = read_sentences(reader, words, sentences, job.samples, job.seed)
    return [Measured(item.rows, _use_trees(reader, item, job)) for item in items]


def _bare_rows(passage: _Passage) -> list[Row]:
    rows: list[Row] = [
        {"position": position, "word": word, "sentence_number": 1, "note": ""}
        for position, word in enumerate(passage.words, 1)
    ]
    number_sentences(rows, passage.sentences)
    return rows


def _use_trees(reader: Reader, item: ItemReading, job: Job) -> list[Row]:
    """Adds the job's whole-sentence measures to an item's rows, and returns any rows of trees."""
    needs_nodes = any(name in job.measures for name in NODE_COLUMNS)
    needs_locality = any(name in job.measures for name in LOCALITY_COSTS)
    if not (needs_nodes or needs_locality or job.trees_at):
        return []
    analyses = likeliest_analyses(reader, item, at_each_word=job.trees_at == "word")
    if needs_nodes:
        add_node_counts(item, analyses)
    if needs_locality:
        add_locality_costs(item, analyses)
    return list(tree_rows(item, analyses)) if job.trees_at else []


def _add_baseline(rows: list[Row], sentences: list[Stimulus], language: str) -> None:
    last_words = {sentence.owners[-1] for sentence in sentences if sentence.is_finished}
    for index, row in enumerate(rows):
        row |= lexical_cells(row["word"], language) | {ENDS_SENTENCE: int(index in last_words)}


def _warn_of_another_language(rows_by_text: list[list[Row]]) -> None:
    """Warns if the reader's vocabulary lacks most of the words in any text of three words or more."""
    foreign = [
        rows for rows in rows_by_text if len(rows) > 2 and 2 * sum(row["unknown"] for row in rows) > len(rows)
    ]
    if foreign:
        excerpt = " ".join(row["word"] for row in foreign[0])[:EXCERPT_LENGTH]
        warn(
            f"the reader lacks most of the words in {len(foreign):,} of the {len(rows_by_text):,} texts, "
            f"such as {excerpt!r}. It knows only one language. "
            "For another, give --only surprisal --language-model NAME, or --grammar"
        )
