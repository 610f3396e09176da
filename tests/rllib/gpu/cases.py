"""The models and runs that are tried on a GPU, be it fake or real."""

import numpy as np
import torch

import rllib_parse
from rllib_parse.envs.chart.encoders.catalogue import ENCODERS
from rllib_parse.nn.building import build_model, model_options
from rllib_parse.nn.policy import Actor
from tests.paths import ROOT

CHART, DEPENDENCY = "rllib_parse/Height5-v0", "rllib_parse/Dependency-v0"
NEURAL = [name for name in ENCODERS if name != "table"]
MODELS = [
    *((name, "cues") for name in [*NEURAL, "window", "wide", "tagging"]),
    ("bigru", "paper"),
    ("gru", "relations"),
]
RECURRENT = [name for name in ENCODERS if name.endswith(("rnn", "gru", "lstm"))]
TREES = "(S (NP-SBJ (PRP He)) (VP (VBD sighed))) (S (NP-SBJ (DT The) (NN dog)) (VP (VBD barked)))"
WORDS = "1\tHe\t_\tPRON\tPRP\t_\t2\tnsubj\t_\t_\n2\tsighed\t_\tVERB\tVBD\t_\t0\troot\t_\t_\n\n"
CORPORA = {"dependency": ("one.conllu", WORDS), "latent": ("two.csv", "text,label\na b a,yes\nb a b b,no\n")}
SMALL = {"hidden_size": 8, "shares": "1/0/0", "envs_per_runner": 4, "rollout_length": 4, "steps": 32}
OWN_RUNNERS = {
    "best": ("best", {}),
    "dqn": (
        None,
        {"algo": "dqn", "learning_starts": 16, "batch_size": 16, "steps": 64, "train_step_limit": 8},
    ),
    "ppo": (None, {"algo": "ppo", "batch_size": 8, "epochs": 2}),
    "lols": (None, {"algo": "lols", "train_step_limit": 6, "steps": 16, "rollout_length": 2}),
    "hindsight": (None, {"algo": "hindsight", "encoder": "messages", "batch_size": 8, "steps": 96}),
    "probing": (None, {"algo": "probing", "target": "gold", "steps": 128}),
    "generate": ("best", {"actions": "generate"}),
    "peers": ("best", {"peers": True, "rule_dropout": 0.2}),
    "deep-reader": ("reader", {"deep": True, "peek": 0.5}),
    "dependency": ("best", {"env": "dependency"}),
    "latent": (None, {"env": "latent", "algo": "a2c", "samples": 2, "steps": 96}),
    "reader": ("reader", {}),
    "translation": (None, {"env": "translation", "algo": "a2c", "corpus": "sample", "shares": "8/1/1"}),
    "agenda": (None, {"env": "agenda", "corpus": "sample", "shares": "8/1/1"}),
    "paper": ("paper-ac", {"encoder": "bilstm", "train_step_limit": 8}),
    **{name: (None, {"algo": "a2c", "encoder": name}) for name in ("gru", "bilstm", "attention")},
}
AT_ONCE = {"min_sample_timesteps_per_iteration": 32, "min_time_s_per_iteration": 0}
MODELV2 = {"api_stack": "modelv2", "batch_size": 16, "algo_options": AT_ONCE | {"train_batch_size": 16}}
STOCK_RUNNERS = {
    "modelv2-ppo": MODELV2 | {"algo": "ppo", "epochs": 2},
    "modelv2-a2c": MODELV2 | {"algo": "a2c"},
    "modelv2-dqn": MODELV2 | {"algo": "dqn", "learning_starts": 16},
    "stock-ppo": {
        "algo": "ray.rllib.algorithms.ppo:PPO",
        "batch_size": 16,
        "epochs": 2,
        "algo_options": {"train_batch_size": 32},
    },
}


def small_run(flags, folder):
    name, text = CORPORA.get(flags.get("env"), ("two.mrg", TREES))
    (folder / name).write_text(text)
    return SMALL | {"corpus": folder / name} | flags


class Trial:
    """A new model, which acts for five steps on `device`."""

    def __init__(self, encoder, inputs, device):
        keywords = {"raw_text": True} if encoder == "tagging" else {}
        if inputs == "relations":  # These look at the words only after the end, so the sentences are short.
            keywords = {
                "grammar": ROOT / "examples/horse.cfg",
                "sentences": 3 * ["the horse fell"],
                "end": "marked",
            }
        self.env = rllib_parse.make_packed(
            DEPENDENCY if encoder in ("window", "wide", "tagging") else CHART, **keywords
        )
        self.slots, self.acting_scores = np.arange(3), []
        for slot in self.slots:
            self.env.reset(slot, self.env.examples[slot])
        torch.manual_seed(0)
        encoder_options = (
            {"encoder": "reader", "deep": True} if encoder == "deep-reader" else {"encoder": encoder}
        )
        options = model_options(
            self.env.task.family,
            encoder_options | {"hidden_size": 12} | ({"inputs": inputs} if inputs != "cues" else {}),
        )
        self.model = build_model(self.env.task, options).to(device)
        actor = Actor(self.model.eval(), self.env, len(self.slots))
        for _ in range(5):
            scores, observations = actor.scores(self.slots)
            scans = inputs == "relations" and not observations.states["end_seen"].any()
            self.env.step(self.slots, observations.candidates.sizes // 2 * (not scans))
            self.acting_scores.append(scores)

    def learn(self):
        batch = self.env.replay([self.env.trajectory(slot) for slot in self.slots])
        self.outputs = self.model.train()(self.model.tensors(batch), values=True)
        sum(output.sin().sum() for output in self.outputs).backward()

    def arrays(self):
        """The acting scores, and then the batch's scores, values and gradients."""
        gradients = [parameter.grad for parameter in self.model.parameters() if parameter.grad is not None]
        return self.acting_scores + [tensor.detach().cpu().numpy() for tensor in (*self.outputs, *gradients)]
