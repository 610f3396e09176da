"""What a chart evaluation measures, beside regret."""

from rllib_parse.core.metrics import Score
from rllib_parse.data import treebank_scores

METRICS = treebank_scores.METRICS._replace(
    scores=(
        Score("efficiency", ("efficiency",), None),
        Score("lag", ("lag",), None, higher_is_better=None),
        Score("after_last_word", ("after_last_word",), None, higher_is_better=None),
        *treebank_scores.METRICS.scores,
    )
)
