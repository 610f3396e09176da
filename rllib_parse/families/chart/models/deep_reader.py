"""The reader with wider words, and a second hidden layer at each site."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.models.options import ChartModelOptions
from rllib_parse.families.chart.models.reader import ReaderModel
from rllib_parse.families.chart.models.site_layer import score_sites
from rllib_parse.models.layers import sparse_product, summing_entries
from rllib_parse.models.transfer import Arrays


class DeepReaderModel(ReaderModel):
    word_sizes = 128, 256

    def __init__(self, grammar: Grammar, options: ChartModelOptions) -> None:
        super().__init__(grammar, options)
        self.second = nn.Linear(options.hidden_size, options.hidden_size)

    def site_indices(self, words: np.ndarray, features: np.ndarray) -> dict[str, Any]:
        own = np.arange(len(words))[:, None]
        entries = {"words": summing_entries(words), "features": summing_entries(features)}
        return entries | {"own": own}

    def score_pairs(self, words: Tensor, indices: Arrays) -> Tensor:
        own = indices["own"]
        hidden = sparse_product(indices["words"], words, len(own))
        hidden = (hidden + sparse_product(indices["features"], self.features, len(own))).relu_()
        # Each site is the sum of its own row in the two layers.
        return score_sites(hidden, self.second(hidden).relu_(), self.outputs / 2, own, own, indices["pairs"])
