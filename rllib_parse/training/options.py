"""The one configuration behind `train`'s flags, its YAML files and the saved run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from rllib_parse.envs.options import DependencyOptions, EpisodeOptions, FamilyOptions, TaskOptions
from rllib_parse.errors import InputError
from rllib_parse.families import DEFAULT_FAMILY, Family, family_named, refuse_foreign
from rllib_parse.files import StrPath, read_text
from rllib_parse.models.options import ModelOptions
from rllib_parse.options import Options, nearest, option
from rllib_parse.training.budget import DEFAULT_BUDGET, Budget
from rllib_parse.yaml_files import parse_yaml, placed

PRESETS = Path(__file__).parent / "presets"
ALGORITHMS = {
    "dqn": "rllib_parse.training.dqn:DQN",
    "ppo": "rllib_parse.training.ppo:PPO",
    "a2c": "rllib_parse.training.a2c:A2C",
    "tabular": "rllib_parse.training.tabular:Tabular",
    "lols": "rllib_parse.training.lols:LOLS",
    "dagger": "rllib_parse.training.lols:DAgger",
}
# What `reproduce` decides itself.
SET_FOR_EACH_RUN = (
    "env",
    "labels",
    "algo",
    "encoder",
    "height",
    "seed",
    "split_seed",
    "address",
    "env_runners",
    "learners",
    "overlap",
    "max_lag",
)


class LearningOptions(Options):
    """Unset ones take the algorithm's default."""

    lr: float | None = option(None, "The learning rate at the start.", gt=0)
    final_lr_fraction: float | None = option(None, "The share of --lr that is left at the end.", ge=0, le=1)
    gamma: float | None = option(None, "The discount.", ge=0, le=1)
    td_lambda: float | None = option(None, "The λ of the returns; 0 is one-step TD.", ge=0, le=1)
    grad_clip: float | None = option(None, "The largest gradient norm; 0 for no limit.", ge=0)
    envs_per_runner: int | None = option(None, "The episodes that each runner plays at once.", ge=1)
    rollout_length: int | None = option(None, "The steps of each of those between updates.", ge=1)
    batch_size: int | None = option(None, "The steps in one update, over all learners.", ge=1)
    epochs: int | None = option(None, "PPO: passes over each round's steps.", ge=1)
    clip: float | None = option(None, "PPO: the clipping range.", gt=0)
    entropy_coeff: float | None = option(None, "PPO, A2C: the weight of the entropy bonus.", ge=0)
    value_coeff: float | None = option(None, "All but DQN: the weight of the value loss.", ge=0)
    replay_capacity: int | None = option(None, "DQN: the steps kept for replay; 0 for none.", ge=0)
    replay_ratio: float | None = option(None, "DQN: steps replayed for each step taken.", gt=0)
    learning_starts: int | None = option(None, "DQN: steps before the first update.", ge=0)
    target_update: int | None = option(None, "DQN: steps between target copies; 0 for no target.", ge=0)
    double_q: bool | None = option(None, "DQN: use double Q-learning.")
    td_loss: Literal["huber", "mse"] | None = option(None, "DQN: the loss on the TD error.")
    final_epsilon: float | None = option(None, "DQN: the last exploration rate.", ge=0, le=1)
    exploration_fraction: float | None = option(
        None, "DQN: the budget's share that ε falls over.", gt=0, le=1
    )
    weight_decay: float | None = option(None, "Adam's decoupled weight decay.", ge=0)
    average_fraction: float | None = option(
        None, "Give the policy whose weights are averaged over this last share of the budget.", ge=0, le=1
    )
    reference: Literal["optimal", "suboptimal", "bad"] | None = option(None, "LOLS, DAgger: the teacher.")
    roll_in: Literal["reference", "learned"] | None = option(None, "LOLS, DAgger: who reaches the states.")
    handover_fraction: float | None = option(
        None, "LOLS, DAgger: the budget's share over which a learned roll-in takes over.", ge=0, le=1
    )
    cost_loss: Literal["softmax", "logistic"] | None = option(
        None, "LOLS, DAgger: how scores are fitted to costs."
    )
    free_weight: float | None = option(
        None, "LOLS, DAgger: the weight of passing over a best action, against the others' costs.", gt=0
    )
    roll_out: Literal["reference", "mixture", "learned"] | None = option(None, "LOLS: who plays a trial out.")
    beta: float | None = option(None, "LOLS: the reference's share of a mixture's roll-outs.", ge=0, le=1)
    roll_out_actions: int | None = option(None, "LOLS: the most actions to try in a state.", ge=2)
    roll_out_horizon: int | None = option(None, "LOLS: the most steps of a roll-out; 0 for no limit.", ge=0)


class RunOptions(Options):
    """These may change when a run is resumed."""

    steps: int | None = option(None, f"A budget of steps. With no budget, {DEFAULT_BUDGET.steps:,}.", ge=1)
    episodes: int | None = option(None, "A budget of episodes.", ge=1)
    minutes: float | None = option(None, "A budget of training time, which no seed makes repeatable.", gt=0)
    validations: int = option(10, "How many times to play the validation split.", ge=0)
    checkpoint_seconds: float = option(20, "The time between checkpoints.", ge=0)
    env_runners: int = option(0, "Remote runners; 0 samples in this process.", ge=0)
    learners: int = option(0, "Remote learners; 0 learns in this process.", ge=0)
    overlap: bool = option(False, "Let the runners go on sampling while the learners update.")
    max_lag: int | None = option(
        None,
        "With --overlap: the most rounds that runners may be behind. By default 2 to 8.",
        ge=1,
        le=64,
    )
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "Where to learn. auto takes a GPU if one is usable."
    )
    gpus_per_learner: float | None = option(None, "By default 1 where there is a GPU, else 0.", ge=0, le=1)
    threads: int = option(1, "Torch threads for each learner.", ge=1)
    cpus: int | None = option(
        None, "The CPUs that a local Ray may hand out. By default, the machine's.", ge=1
    )
    address: str | None = option(None, "Join this running Ray cluster, or 'auto'.")

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if sum(limit is not None for limit in (self.steps, self.episodes, self.minutes)) > 1:
            raise ValueError("give only one of steps, episodes and minutes")
        return self

    @property
    def wants_gpu(self) -> bool | None:
        """None leaves it to what is there. `device` has the last word, so one flag moves a stored run."""
        if self.device != "auto":
            return self.device == "cuda"
        return None if self.gpus_per_learner is None else self.gpus_per_learner > 0

    @field_validator("steps", "episodes", mode="before")
    @classmethod
    def _scientific(cls, value: Any) -> Any:
        return float(value) if isinstance(value, str) and "e" in value.lower() else value

    @property
    def budget(self) -> Budget:
        budget = Budget(self.steps, self.episodes, self.minutes)
        return budget if any(budget) else DEFAULT_BUDGET


class AgentOptions(ModelOptions):
    algo: str = option("dqn", f"The algorithm: {', '.join(ALGORITHMS)}, or module:Class.")
    api_stack: Literal["rlmodule", "modelv2"] = option("rlmodule", "RLlib's current stack, or its older one.")
    seed: int = option(0, "The training seed.", ge=0, lt=2**31)
    vectors: str | None = option(None, "Word vectors for --inputs paper: a GloVe text file, or 'glove'.")
    train_step_limit: int = option(128, "Cut training episodes short here; 0 for never.", ge=0)
    algo_options: dict[str, Any] = option({}, "More attributes of the algorithm's configuration, as YAML.")
    init_from: str | None = option(None, "Begin with this run's weights, whatever its algorithm and rung.")
    curriculum: list[dict[str, Any]] = option(
        [], "Stages to train first, each from the one before: a YAML list of the options that differ."
    )

    @field_validator("algo_options", mode="before")
    @classmethod
    def _from_flag(cls, value: Any) -> Any:
        return parse_yaml(value, "--algo-options") if isinstance(value, str) else value

    @field_validator("curriculum", mode="before")
    @classmethod
    def _list_from_flag(cls, value: Any) -> Any:
        return parse_yaml(f"stages: {value}", "--curriculum")["stages"] if isinstance(value, str) else value

    @field_validator("init_from", mode="before")
    @classmethod
    def _run_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @model_validator(mode="after")
    def _vectors_need_paper_inputs(self) -> Self:
        if self.vectors and self.inputs != "paper":
            raise ValueError("vectors are read only with inputs 'paper'")
        return self


class TrainOptions(
    RunOptions, LearningOptions, EpisodeOptions, DependencyOptions, AgentOptions, TaskOptions, FamilyOptions
):
    @model_validator(mode="before")
    @classmethod
    def _family_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return family_named(values.get("env", DEFAULT_FAMILY)).defaults | values

    @model_validator(mode="after")
    def _fits_family(self) -> Self:
        """A stored configuration lists every option, so another family's may stand at its default."""
        fields = type(self).model_fields
        refuse_foreign(self.family, [name for name, value in self if value != fields[name].default])
        return self

    @property
    def family(self) -> Family:
        return family_named(self.env)


def overridden(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A budget among the changes replaces the old one, of whatever kind."""
    cleared = dict.fromkeys(Budget._fields) if any(changes.get(name) for name in Budget._fields) else {}
    return {**values, **cleared, **changes}


def read_config(config: StrPath, flags: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The checked contents of a YAML file, or of one of the package's named configurations.

    A file may end in `cases`: a list of further options, each for when its `when` agrees with the `flags`.
    """
    presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
    path = Path(config) if Path(config).is_file() else presets.get(str(config))
    if path is None:
        raise InputError(
            f"{config}: no such file, nor a named configuration (the nearest is {nearest(config, presets)!r})"
        )
    text = read_text(path)
    values = parse_yaml(text, str(path))
    with placed(text, str(path)):
        cases = values.pop("cases", None)
        TrainOptions.checked(values)
    return values if cases is None else overridden(values, _matching_case(cases, values, flags or {}, config))


def _matching_case(
    cases: Any, values: dict[str, Any], flags: Mapping[str, Any], config: StrPath
) -> dict[str, Any]:
    if not (
        isinstance(cases, list)
        and all(isinstance(c, dict) and isinstance(c.get("when"), dict) for c in cases)
    ):
        raise InputError(f"{config}: 'cases' must be a list, with a mapping under 'when' in each")
    asked = TrainOptions.checked(overridden(values, flags))
    for case in cases:
        wanted = TrainOptions.checked(overridden(values, case["when"]))
        if all(getattr(asked, name) == getattr(wanted, name) for name in case["when"]):
            return case.pop("when") | case
    offered = "; ".join(", ".join(f"{k}={v}" for k, v in case["when"].items()) for case in cases)
    raise InputError(f"{config} has no case for these options. It has cases for {offered}")
