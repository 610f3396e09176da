"""Models as RLlib's documentation teaches them. Only the last few know of rllib_parse."""

import torch
from chart_model import ChartModel
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import nn

import rllib_parse


class CandidateNetwork(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.embedding, self.policy, self.value = (
            nn.Embedding(512, size),
            nn.Linear(size, 1),
            nn.Linear(size, 1),
        )

    def forward(self, observation):
        mask = observation["action_mask"] > 0
        hidden = self.embedding(observation["candidates"][..., 3].long() % 512).tanh()
        return self.policy(hidden)[..., 0].masked_fill(~mask, -1e9), self.value(hidden[:, 0])[:, 0]


class SmallModelV2(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name, **_):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        self.network = CandidateNetwork(model_config["custom_model_config"].get("size", 4))

    def forward(self, input_dict, state, seq_lens):
        scores, self.values = self.network(input_dict["obs"])
        return scores, state

    def value_function(self):
        return self.values


class SmallModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.network = CandidateNetwork(self.model_config.get("size", 4))

    def _forward(self, batch, **_):
        return {"action_dist_inputs": self.network(batch["obs"])[0]}

    def compute_values(self, batch, embeddings=None):
        return self.network(batch["obs"])[1]


class FixedWidth(SmallModelV2):
    """One layer gives all the scores, so it depends on the number of rows."""

    def __init__(self, obs_space, action_space, num_outputs, model_config, name, **_):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        self.layer = nn.Linear(num_outputs, num_outputs)

    def forward(self, input_dict, state, seq_lens):
        return self.layer(super().forward(input_dict, state, seq_lens)[0].clamp(min=-1)), state


class Recurrent(SmallModelV2):
    def get_initial_state(self):
        return [torch.zeros(4)]


class Pulled(ChartModel):
    """Its own loss pulls a weight that nothing else reads."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.pulled = nn.Parameter(torch.zeros(()))

    def custom_loss(self, policy_loss, loss_inputs):
        assert len(loss_inputs["actions"]) == len(loss_inputs["obs"]["action_mask"])
        return [loss + (self.pulled - 1) ** 2 for loss in policy_loss]

    def metrics(self):
        return {"pulled": self.pulled.item()}


class OverridingGRU(rllib_parse.GRUModelV2):
    def forward(self, input_dict, state, seq_lens):
        return super().forward(input_dict, state, seq_lens)
