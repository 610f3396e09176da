"""The regression of reading times on effort, and the baseline predictors that effort must improve on."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import collapsed
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.reading.rows import Row
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results

ORDER = 3
DISCOUNT = 0.75
START = "<s>"
UNSEEN_COUNT = 0.5  # For a lexical rule that the open vocabulary adds, but that no tree has.
LAGS = (0, 1, 2)  # A word's cost spills over onto the next two words.
SPILLOVER_PREDICTORS = ("length", "log_frequency", "surprisal", "has_punctuation")  # Entered at every lag.
POSITION_PREDICTORS = ("zone", "sentence_position", "ends_sentence")  # Entered for the word itself.


class Trigrams:
    """An interpolated Kneser-Ney model of lower-cased tokens. All unknown tokens count as one extra word."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.counts = Counter(gram for sentence in sentences for gram in _ngrams(sentence))
        self.word_counts: Counter[str] = Counter()
        for gram, count in self.counts.items():
            self.word_counts[gram[-1]] += count
        self.token_count = self.word_counts.total()
        # Lower orders use continuation counts: the number of distinct words that precede the n-gram.
        for order in range(ORDER, 1, -1):
            self.counts.update([gram[1:] for gram in self.counts if len(gram) == order])
        self.context_totals: Counter[tuple[str, ...]] = Counter()
        self.context_types: Counter[tuple[str, ...]] = Counter()
        for gram, count in self.counts.items():
            self.context_totals[gram[:-1]] += count
            self.context_types[gram[:-1]] += 1

    def log_frequency(self, token: str) -> float:
        """Returns the natural logarithm of the token's relative frequency, with one added to its count."""
        return math.log((self.word_counts[token.lower()] + 1) / self.token_count)

    def probability(self, gram: tuple[str, ...]) -> float:
        """Returns the probability of an n-gram's last token, given the tokens before it."""
        backoff = self.probability(gram[1:]) if len(gram) > 1 else 1 / (len(self.word_counts) + 1)
        context = gram[:-1]
        total = self.context_totals[context]
        if not total:
            return backoff
        discounted = max(self.counts[gram] - DISCOUNT, 0)
        return (discounted + DISCOUNT * self.context_types[context] * backoff) / total

    def surprisals(self, sentence: Sequence[str]) -> list[float]:
        """Returns each token's surprisal in bits."""
        return [-math.log2(self.probability(gram)) for gram in _ngrams(sentence)]


def _ngrams(sentence: Sequence[str]) -> list[tuple[str, ...]]:
    padded = [START] * (ORDER - 1) + [token.lower() for token in sentence]
    return [tuple(padded[first : first + ORDER]) for first in range(len(sentence))]


def treebank_pcfg(trees: Sequence[Tree]) -> Grammar:
    """Returns the relative-frequency PCFG of the trees' unbinarised rules, with an open vocabulary."""
    trees = [collapsed(tree) for tree in trees]
    grammar = Grammar.induce(trees, open_vocabulary=True)
    category_numbers = grammar.category_numbers
    counts: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for tree in trees:
        for label, children in tree.subtrees():
            rhs = (
                grammar.encode([child])[0] if isinstance(child, str) else category_numbers[child.label]
                for child in children
            )
            counts[category_numbers[label], tuple(rhs)] += 1
        if grammar.has_added_root:
            counts[grammar.start, (category_numbers[tree.label],)] += 1
    return grammar.weighted([counts.get(rule, UNSEEN_COUNT) for rule in grammar.rules])


class FoldFit(NamedTuple):
    """A linear model that was fitted without one fold, and its scores on that fold."""

    coefficients: np.ndarray
    mean_log_likelihood: float
    squared_error: float


def regress(
    words: list[Row], effort: str = "steps", spillover: Sequence[str] = SPILLOVER_PREDICTORS
) -> Results:
    """Fits the words' mean reading times by least squares, with and without the column `effort`.

    Each item is held out in turn, or each `group` if the words have one. The results call these folds
    stories. Returns `fit`, which compares the two models on held-out words, and the `slopes` of effort.
    """
    design, times, folds = _design(words, effort, spillover)
    fold_names = np.unique(folds)
    if len(fold_names) < 3:
        raise InputError(
            f"only {len(fold_names)} stories or items have words with every predictor, and three are needed"
        )
    baseline_width = design.shape[1] - len(LAGS)
    gains, fold_slopes = [], []
    squared_errors = np.zeros(2)  # Without effort, and with it.
    for fold in fold_names:
        baseline = _fit_fold(design[:, :baseline_width], times, folds == fold)
        full = _fit_fold(design, times, folds == fold)
        squared_errors += baseline.squared_error, full.squared_error
        gains.append(full.mean_log_likelihood - baseline.mean_log_likelihood)
        fold_slopes.append(full.coefficients[baseline_width:])

    r2_without, r2_with = (1 - squared_errors / np.square(times - times.mean()).sum()).tolist()
    mean_gain, low, high = mean_interval(gains)
    fit = {
        "words": len(times),
        "stories": len(fold_names),
        "r2_without": r2_without,
        "r2_with": r2_with,
        "log_likelihood_gain": mean_gain,
        "low": low,
        "high": high,
        "stories_improved": int(sum(gain > 0 for gain in gains)),
    }
    slopes = np.linalg.lstsq(design, times)[0][baseline_width:]
    return {"fit": [fit], "slopes": _slope_rows(slopes, np.array(fold_slopes))}


def _design(
    words: list[Row], effort: str, spillover: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the design matrix, the times and the folds of the words that have no missing value.

    The matrix's last columns are effort at each of `LAGS`.
    """
    items = np.array([word["item"] for word in words])
    folds = np.array([word.get("group", word["item"]) for word in words])

    def column(name: str, lag: int = 0) -> np.ndarray:
        """Returns the values of `lag` words earlier, or NaN where that word is in another item."""
        values = np.array([word[name] for word in words], float)
        return np.where(np.roll(items, lag) == items, np.roll(values, lag), np.nan)

    columns = [np.ones(len(words)), *map(column, POSITION_PREDICTORS)]
    columns += [column(name, lag) for name in (*spillover, effort) for lag in LAGS]
    design = np.stack(columns, 1)
    times = column("time")
    is_complete = np.isfinite(design).all(1) & np.isfinite(times)
    return design[is_complete], times[is_complete], folds[is_complete]


def _fit_fold(design: np.ndarray, times: np.ndarray, is_held_out: np.ndarray) -> FoldFit:
    from scipy import stats

    coefficients = np.linalg.lstsq(design[~is_held_out], times[~is_held_out])[0]
    residuals = times - design @ coefficients
    log_likelihoods = stats.norm.logpdf(residuals[is_held_out], scale=residuals[~is_held_out].std())
    return FoldFit(coefficients, log_likelihoods.mean(), np.square(residuals[is_held_out]).sum())


def _slope_rows(slopes: np.ndarray, fold_slopes: np.ndarray) -> list[Results]:
    """Returns a row for the slope at each lag and for their sum, with 95% intervals.

    The words of a story are not independent, so the intervals are a jackknife over the folds, from the
    [folds, lags] slopes that were fitted without each.
    """
    from scipy import stats

    slopes = np.append(slopes, slopes.sum())
    fold_slopes = np.column_stack([fold_slopes, fold_slopes.sum(1)])
    degrees_of_freedom = len(fold_slopes) - 1
    margins = stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(degrees_of_freedom) * fold_slopes.std(0)
    return [
        {"words_back": str(lag), "ms_per_step": slope, "low": slope - margin, "high": slope + margin}
        for lag, slope, margin in zip((*LAGS, "sum"), slopes.tolist(), margins.tolist(), strict=True)
    ]
