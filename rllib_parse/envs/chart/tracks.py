"""The benchmark's tracks for the chart environment. docs/benchmark.md describes what each one tests."""

from rllib_parse.core.tracks import Track
from rllib_parse.envs.chart.levels.tiers import TIERS

BUDGETS = {"small": 100_000, "large": 1_000_000}  # In training steps.
CROSS_VALIDATION = {"corpus": "open", "height": 5, "fold": 0}

GRAMMARS = Track(
    "grammars",
    0,
    "rllib_parse/Grammars-v0",
    {"tier": "easy", "end": "marked"},
    {"small": 1_000_000, "large": 25_000_000},
    choices={"tier": TIERS.keys(), "reading": ("free", "self-paced")},
    tasks=tuple({"tier": tier} for tier in TIERS),
    headline="efficiency",
    higher_is_better=True,
    training={"train_step_limit": 512},  # The longest sentences need at least 150 steps.
    runs=3,
)
PAPER = Track(
    "paper",
    0,
    "rllib_parse/Paper-v0",
    CROSS_VALIDATION,
    BUDGETS,
    choices={"height": range(4, 9), "fold": range(5)},
    tasks=tuple({"height": height} for height in range(4, 9)),
)
SPARSE = Track(
    "sparse",
    0,
    "rllib_parse/Sparse-v0",
    CROSS_VALIDATION | {"reward_useless": -0.25, "oracle": False},
    BUDGETS,
    choices={"height": range(5, 9), "fold": range(5)},
    tasks=tuple({"height": height} for height in range(5, 9)),
)
TREEBANK = Track(
    "treebank",
    0,
    "rllib_parse/Treebank-v0",
    {
        "corpus": "open",
        "shares": (86, 4, 10),
        "height": 3,
        "max_height": 200,
        "max_words": 40,
        "roots": "any",
        "first_child": "any",
        "keep_punctuation": True,
        "strip_function_tags": True,
        "grammar_from": "train",
        "factored": True,
        "target": "gold",
        "reading": "self-paced",
        "end": "marked",
    },
    {"small": 100_000, "large": 3_600_000},
    choices={"corpus": [("open",), ("craft",)]},
    headline="evalb_f1",
    higher_is_better=True,
    training={"validation_sample": 128},  # The whole split takes a half-trained reader too long.
    plays_all=False,
)
TRANSFER = Track(
    "transfer",
    0,
    "rllib_parse/Transfer-v0",
    {"corpus": "open", "shares": (80, 20, 0), "height": 7},
    BUDGETS,
    choices={"height": range(4, 9), "max_height": [None, *range(4, 9)]},
    tests=tuple({"corpus": "craft", "height": height, "max_height": None} for height in range(5, 9)),
    plays_all=False,
)
TRACKS = {track.name: track for track in (GRAMMARS, PAPER, SPARSE, TREEBANK, TRANSFER)}
