"""A chart encoder as a plain `TorchModelV2`. Run this file to train it through RLlib's interface."""

from typing import Any

import torch
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn


class ChartModel(TorchModelV2, nn.Module):
    """Reads the chart's edges with a GRU, and scores each candidate edge against the GRU's last state."""

    observation_padding = "batch"  # No layer depends on the number of rows.

    def __init__(
        self,
        obs_space: Any,
        action_space: Any,
        num_outputs: int,
        model_config: dict,
        name: str,
        size: int = 64,
    ) -> None:
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        # The five columns of an edge share one table, in which each has its own range of rows.
        self.column_size = int(obs_space.original_space["edges"].high.max()) + 2
        self.embedding = nn.EmbeddingBag(5 * self.column_size, size, mode="sum")
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.gru = nn.GRU(size, size, batch_first=True)
        self.query, self.policy, self.value = nn.Linear(size, size), nn.Linear(size, 1), nn.Linear(size, 1)

    def embed(self, rows: Tensor) -> Tensor:
        """Maps [..., columns] to [..., size], from start, end, symbol, rule and dot."""
        offsets = 1 + self.column_size * torch.arange(5, device=rows.device)  # A leaf's rule is -1.
        return self.embedding((rows[..., :5].long() + offsets).view(-1, 5)).unflatten(0, rows.shape[:-1])

    def forward(self, input_dict: Any, state: list, seq_lens: Any) -> tuple[Tensor, list]:
        observation = input_dict["obs"]
        edge_count = observation["edge_count"].long()[:, 0]
        outputs, _ = self.gru(self.embed(observation["edges"][:, : max(1, int(edge_count.max()))]))
        last_output = outputs[torch.arange(len(outputs)), (edge_count - 1).clamp(min=0)]
        self.chart = last_output * (edge_count > 0)[:, None]
        mask = observation["action_mask"]
        licensed = mask.nonzero(as_tuple=True)  # The state and the action of each licensed candidate.
        hidden = self.embed(observation["candidates"][licensed]) + self.query(self.chart)[licensed[0]]
        scores = hidden.new_full(mask.shape, torch.finfo(hidden.dtype).min)
        return scores.index_put(licensed, self.policy(hidden.tanh())[:, 0]), state

    def value_function(self) -> Tensor:
        return self.value(self.chart)[:, 0]


if __name__ == "__main__":
    import rllib_parse

    config = rllib_parse.PPOConfig().environment("rllib_parse/Height4-v0")
    config.training(model={"custom_model": ChartModel, "custom_model_config": {"size": 32}})
    config.training(lr=0.01, budget=rllib_parse.Budget(steps=10_000))
    with rllib_parse.local_ray():
        algorithm = config.build_algo()
        while algorithm.progress < 1:
            result = algorithm.train()
            print(f"{result['steps']} steps: validation regret {result['validation_regret']:.2f}")
