"""`TextReader`: a reader that stays loaded, and takes and returns pandas DataFrames."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal

import pandas as pd

from rllib_parse.data.items import Layout, Source, text_columns
from rllib_parse.data.sheet_headers import Sheet
from rllib_parse.data.texts import listed
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.reading.columns import MAIN
from rllib_parse.reading.measuring import open_models
from rllib_parse.reading.rows import load_language_model
from rllib_parse.reading.tabulating import Additions, Request, as_names, items_to_read, tabulate
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath


class TextReader:
    """A reader that loads its models once, and then reads any number of DataFrames.

    Args:
        run: The folder of a trained searcher or self-paced chart agent. By default, the standard reader.
        grammar: A CFG or PCFG, its file, or a treebank, as for `read`.
        language_model: The causal Hugging Face model that gives `lm_surprisal`, or "none", as for `read`.
        only: "surprisal" runs no reader, or gives only a weighted grammar's probabilistic measures.
        language: The code of the language whose word frequencies give `log_frequency`.
        encoding: The encoding of the grammar's file.
        **options: Options of the reader's environment, such as `word_budget`.

    Raises:
        InputError: If the run, the grammar or the language model cannot be used.
    """

    def __init__(
        self,
        run: StrPath | None = None,
        *,
        grammar: Grammar | StrPath | None = None,
        language_model: str | None = None,
        only: Literal["surprisal"] | None = None,
        language: str = "en",
        encoding: str | None = None,
        **options: object,
    ) -> None:
        self._models = open_models(
            run,
            grammar,
            language_model=language_model,
            only=only,
            language=language,
            encoding=encoding,
            options=options,
        )
        if self._models.language_model:
            load_language_model(self._models.language_model)

    def read(
        self,
        stimuli: pd.DataFrame | Iterable[str] | str,
        columns: str | Sequence[str] = (),
        *,
        item: str | Sequence[str] = (),
        position: str | Sequence[str] = (),
        participant: str | Sequence[str] = (),
        sentence_id: str | None = None,
        unfinished: bool | str = False,
        by: Literal["word", "region"] = "word",
        region_mark: str | None = None,
        single_words: bool = False,
        measures: str | Sequence[str] = MAIN,
        spillover: int = 0,
        uncorrected: bool = False,
        nodes: bool = False,
        samples: int = 0,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Returns a new DataFrame of the stimuli's columns and the measures of each word.

        The keywords are those of the function `read`, but `measures` is always "main" by default.

        Args:
            stimuli: A DataFrame, a text, or several texts.
            columns: The DataFrame's column of words, with `item`. Otherwise, its columns of whole texts.
            item: The columns that say which text a row is from, if each row is a word or an interest area.
            position: The numeric columns that order an item's rows, or "none".
            participant: The columns that tell the copies of an item apart, or "none".
            sentence_id: The column whose value changes at each new sentence.
            unfinished: Whether the texts stop within a sentence, or a column that says so for each.
            by: Whether a row is a "word" or a marked "region".
            region_mark: The sign that separates regions, "space" or "none".
            single_words: Whether to accept texts of one word each.
            measures: Names of measures, and of the groups "main", "detail" and "all".
            spillover: The number of earlier rows whose measures each row also gets.
            uncorrected: Whether to add `lm_surprisal_uncorrected`.
            nodes: Whether to add the columns of the finished tree.
            samples: The number of stochastic readings to average.
            seed: The seed of the samples.

        Returns:
            With `item`, the same rows and index, with our columns added. Otherwise, a row for each word or
            region, with a new index. The stimuli's columns keep their types, and an empty measure is NaN.

        Raises:
            InputError: If a column is missing, the rows of an item disagree, or the arguments conflict.
        """
        request = Request(
            layout=Layout(as_names(item), as_names(position), as_names(participant), sentence_id),
            unfinished=unfinished,
            by=by,
            region_mark=region_mark,
            single_words=single_words,
            measures=as_names(measures),
            spillover=spillover,
            uncorrected=uncorrected,
            nodes=nodes,
            samples=samples,
            seed=seed,
        )
        frame = _as_frame(stimuli)
        source = _source(frame, as_names(columns), has_items=bool(request.layout.item))
        additions, _ = tabulate(self._models, source, items_to_read(source, request), request)
        joined = _joined(frame, additions)
        if request.layout.item:
            joined.index = frame.index
        return joined


def _as_frame(stimuli: pd.DataFrame | Iterable[str] | str) -> pd.DataFrame:
    if isinstance(stimuli, pd.DataFrame):
        return stimuli
    if isinstance(stimuli, os.PathLike) or (isinstance(stimuli, str) and os.path.isfile(stimuli)):
        raise InputError(f"{stimuli}: a TextReader takes no file. Load it with pandas, or give it to `read`")
    return pd.DataFrame({"sentence": listed(stimuli)})


def _source(frame: pd.DataFrame, columns: Sequence[str], has_items: bool) -> Source:
    """Returns a DataFrame's cells as text. A missing value is an empty cell."""
    names = [str(column) for column in frame.columns]
    if frame.empty:
        raise InputError("give at least one sentence")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the DataFrame has several columns named {repeated[0]!r}")
    cells = frame.astype(object).where(frame.notna(), "").itertuples(index=False, name=None)
    rows = [{name: str(cell).strip() for name, cell in zip(names, row, strict=True)} for row in cells]
    source = Source(Sheet(rows, list(range(len(rows))), []), "the DataFrame", "row")
    return text_columns(source, columns, has_items)


def _joined(frame: pd.DataFrame, additions: Additions) -> pd.DataFrame:
    """Returns the table, with a new index."""
    new_names = {column: additions.user_columns[str(column)] for column in frame.columns}
    renamed = frame.rename(columns={old: new for old, new in new_names.items() if new != str(old)})
    theirs = renamed.iloc[[index for index, _ in additions.rows]].reset_index(drop=True)
    ours = {}
    for column, name in additions.columns.items():
        values = pd.Series([cells.get(column) for _, cells in additions.rows])
        ours[name] = values.astype(float) if values.isna().all() else values
    return pd.concat([theirs, pd.DataFrame(ours)], axis=1)
