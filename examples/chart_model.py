"""A chart encoder as a plain `TorchModelV2`. Run this file to train it through RLlib's interface."""

import torch
from gymnasium import Space
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

EDGE_COLUMNS = (
    5  # Start, end, symbol, rule and dot. A candidate's row begins with the edge that it would add.
)


class ChartModel(TorchModelV2, nn.Module):
    """Reads the chart's edges with a GRU, and scores each candidate edge against the GRU's last state."""

    observation_padding = "batch"  # No layer depends on the number of rows.

    def __init__(
        self,
        obs_space: Space,
        action_space: Space,
        num_outputs: int,
        model_config: dict,
        name: str,
        size: int = 64,
    ) -> None:
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        # The five columns of an edge share one table, in which each has its own range of rows.
        self.column_size = int(obs_space.original_space["edges"].high.max()) + 2
        self.embedding = nn.EmbeddingBag(EDGE_COLUMNS * self.column_size, size, mode="sum")
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.gru = nn.GRU(size, size, batch_first=True)
        self.query = nn.Linear(size, size)
        self.policy = nn.Linear(size, 1)
        self.value = nn.Linear(size, 1)

    def embed(self, rows: Tensor) -> Tensor:
        """Embeds rows of edges or of candidates, from [..., columns] to [..., size]."""
        # The 1 makes room for a leaf's rule, which is -1.
        offsets = 1 + self.column_size * torch.arange(EDGE_COLUMNS, device=rows.device)
        indices = rows[..., :EDGE_COLUMNS].long() + offsets
        return self.embedding(indices.view(-1, EDGE_COLUMNS)).unflatten(0, rows.shape[:-1])

    def read_chart(self, edges: Tensor, edge_count: Tensor) -> Tensor:
        """Returns the GRU's state after each chart's last edge, [states, size]. An empty chart gives 0."""
        longest = max(1, int(edge_count.max()))
        outputs, _ = self.gru(self.embed(edges[:, :longest]))
        last_output = outputs[torch.arange(len(outputs)), (edge_count - 1).clamp(min=0)]
        return last_output * (edge_count > 0)[:, None]

    def forward(self, input_dict: dict, state: list, seq_lens: Tensor | None) -> tuple[Tensor, list]:
        """Returns the logits [states, actions]. An action that is not licensed gets the lowest float."""
        observation = input_dict["obs"]
        self.chart = self.read_chart(observation["edges"], observation["edge_count"].long()[:, 0])

        # Most of the padded rows are empty, so only the licensed candidates are scored.
        mask = observation["action_mask"]
        states, actions = mask.nonzero(as_tuple=True)
        hidden = self.embed(observation["candidates"][states, actions]) + self.query(self.chart)[states]
        scores = self.policy(hidden.tanh())[:, 0]
        logits = hidden.new_full(mask.shape, torch.finfo(hidden.dtype).min)
        return logits.index_put((states, actions), scores), state

    def value_function(self) -> Tensor:
        """Returns the values [states] of the charts that `forward` last read."""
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
