"""What a user's own package might hold."""

import torch
from ray.rllib.algorithms.ppo import PPO

from rllib_parse.models.encoder import ChartEncoder, Encoder, Encoding
from rllib_parse.models.features import Term
from rllib_parse.parsing.vocabulary import Vocabulary
from rllib_parse.training.a2c import A2C, A2CConfig


class SumEncoder(ChartEncoder):
    def summarise(self, edges, first, count):
        sums = torch.cat([edges.new_zeros(1, edges.shape[1]), edges.cumsum(0)])
        return torch.tanh(sums[first + count] - sums[first])


class MyA2C(A2C):
    @classmethod
    def get_default_config(cls):
        config = A2CConfig(cls).training(entropy_coeff=0.02)
        config.my_setting = 1
        return config


class MyStockPPO(PPO):
    @classmethod
    def get_default_config(cls):
        return super().get_default_config().training(train_batch_size_per_learner=256, num_epochs=1)


class TopAndFront(Encoder):
    """For the dependency environment: the tags of the stack's top two words and of the buffer's front."""

    reads = Vocabulary

    def __init__(self, vocabulary, options):
        super().__init__(vocabulary, options)
        self.tags = torch.nn.Embedding(len(vocabulary.symbols), options.hidden_size)
        self.actions = torch.nn.Embedding(3 + len(vocabulary.labels), options.hidden_size)
        self.state_size = 3 * options.hidden_size

    def forward(self, batch, memory=None):
        words, states = batch.sequences["words"], batch.states
        rows = [words.offsets[states.group] + states[name].clamp(min=0) for name in ("s1", "s0", "b0")]
        vectors = self.tags(words["xpos"][torch.stack(rows, 1)]).flatten(1)
        return Encoding(vectors, [Term(self.actions.weight, batch.candidates["action"])])
