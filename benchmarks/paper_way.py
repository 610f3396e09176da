"""The baseline that follows the paper's text: one environment, dense inputs, and an update at every step."""

import random
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse import Task, make_packed
from rllib_parse.envs.chart.encoders.inputs import stand_in_vectors
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import COMPLETE, PREDICT
from rllib_parse.envs.chart.packed import PackedChartEnv

UNITS = 256
GAMMA = 0.9


class DenseDQN(nn.Module):
    """A Q-network that reads the whole chart with a GRU at every step, from dense vectors of edges."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.grammar = task.grammar
        self.symbols = torch.cat([torch.eye(len(self.grammar.categories)), stand_in_vectors(self.grammar)])
        self.numbers = torch.eye(1 + max(len(example.words) for example in task.examples))
        self.edge = cache(self._edge)  # Generous to the baseline: each dense vector is made only once.
        width = len(self.edge(0, 0, 0, -1, 0))
        self.gru = nn.GRU(width, UNITS)
        self.head = nn.Sequential(nn.Linear(UNITS + 1 + 2 * width, UNITS), nn.ReLU(), nn.Linear(UNITS, 1))

    def _edge(self, start: int, end: int, symbol: int, rule: int, dot: int, numbered: bool = True) -> Tensor:
        """Returns an edge's vector: its symbols, and its one-hot start, end and dot if `numbered`."""
        symbols = [symbol, *(self.grammar.rules[rule].rhs if rule >= 0 else ())]
        slots = nn.functional.pad(self.symbols[symbols], (0, 0, 0, 1 + self.grammar.max_rhs - len(symbols)))
        return torch.cat([slots.flatten(), self.numbers[[start, end, dot]].flatten() * numbered])

    def forward(self, env: PackedChartEnv, slot: int) -> Tensor:
        """Returns the action values [candidates] of the slot's state."""
        _, edge_rows, candidates, end_seen = stepping.view(env.pool, slot)
        edges = [self.edge(*row) for row in edge_rows.tolist()]
        nothing = 0 * self.edge(0, 0, 0, -1, 0)
        chart = self.gru(torch.stack(edges))[1][0] if edges else torch.zeros(UNITS)
        parts = []
        for *edge, kind, extends, child in candidates.tolist():
            if kind == PREDICT:
                parts += [edges[child], self.edge(*edge, False)]
            elif kind == COMPLETE:
                parts += [edges[extends], edges[child]]
            else:
                parts += [nothing, nothing]
        state = torch.cat([chart, torch.tensor([float(end_seen)])]).expand(len(candidates), -1)
        return self.head(torch.cat([state, torch.stack(parts).view(len(candidates), -1)], 1))[:, 0]

    def player(self, env: PackedChartEnv) -> Callable[[np.ndarray], np.ndarray]:
        return torch.no_grad()(lambda slots: np.array([int(self(env, slot).argmax()) for slot in slots]))

    def learn(self, steps: int, step_limit: int, epsilon_at: Callable[[float], float]) -> Iterator[int]:
        """Runs online Q-learning, and yields the number of steps taken after each one."""
        env = make_packed("rllib_parse/Chart-v0", task=self.task, step_limit=step_limit)
        optimizer = torch.optim.Adam(self.parameters(), 1e-3, fused=True)
        rng = random.Random(0)
        status = stepping.PARSED  # So that the first step starts an episode.
        for step in range(steps):
            if status != stepping.RUNNING:
                env.reset(0, rng.choice(env.examples))
            values = self(env, 0)
            explores = rng.random() < epsilon_at(step / steps)
            choice = rng.randrange(len(values)) if explores else int(values.argmax())
            reward, status = stepping.step_one(env.pool, 0, choice)
            terminated = status in (stepping.PARSED, stepping.STUCK)
            with torch.no_grad():
                target = reward if terminated else reward + GAMMA * self(env, 0).max()
            optimizer.zero_grad()
            (values[choice] - target).square().backward()
            optimizer.step()
            yield step + 1
