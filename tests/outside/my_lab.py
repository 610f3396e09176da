"""What a user's own package might hold."""

import torch
from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.ppo import PPO

from rllib_parse import (
    A2C,
    A2CConfig,
    A2CLearner,
    A2COptions,
    ChartEncoder,
    Encoder,
    Encoding,
    Options,
    Term,
    option,
)
from rllib_parse.envs.dependency.vocabulary import Vocabulary


class SumEncoder(ChartEncoder):
    def summarise(self, edges, first, count):
        sums = torch.cat([edges.new_zeros(1, edges.shape[1]), edges.cumsum(0)])
        return torch.tanh(sums[first + count] - sums[first])


class MyLearner(A2CLearner):
    def learn(self, minibatches, steps_sampled):
        self.log(my_setting=self.config.my_setting)
        if steps_sampled > 2500:
            self.log(my_late_metric=7)
        super().learn(minibatches, steps_sampled)


class MyA2C(A2C):
    @classmethod
    def get_default_config(cls):
        config = A2CConfig(cls).training(entropy_coeff=0.02)
        config.learners(learner_class=MyLearner).my_setting = 1
        return config


class MyStockPPO(PPO):
    @classmethod
    def get_default_config(cls):
        return super().get_default_config().training(train_batch_size_per_learner=256, num_epochs=1)


class BrokenLearner(APPOTorchLearner):
    def compute_loss_for_module(self, **_):
        raise ZeroDivisionError("in my loss")


class BrokenAPPO(APPO):
    @classmethod
    def get_default_config(cls):
        return (
            super()
            .get_default_config()
            .learners(learner_class=BrokenLearner)
            .reporting(min_time_s_per_iteration=0)
        )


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


class ScaleOptions(Options):
    scale: float = option(1.0, "Multiplies the sums.", gt=0)


class ScaledEncoder(SumEncoder):
    options_class = ScaleOptions

    def __init__(self, grammar, options):
        super().__init__(grammar, options)
        self.scale = options.scale

    def summarise(self, edges, first, count):
        return super().summarise(self.scale * edges, first, count)


class BonusOptions(A2COptions):
    bonus: float = option(0.0, "Is added to the loss.", ge=0)


class BonusLearner(A2CLearner):
    def loss(self, steps):
        self.log(bonus=self.config.bonus)
        return super().loss(steps) + self.config.bonus


class BonusConfig(A2CConfig):
    options_class, default_learner = BonusOptions, BonusLearner


class Bonus(A2C):
    config_class = BonusConfig


class Searching(SumEncoder):
    division = "search"
