"""What a user's own package might hold."""

import torch
from ray.rllib.algorithms.ppo import PPO

from rllib_parse.models.encoder import ChartEncoder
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
