"""The options of the algorithms. Unset ones take the algorithm's default."""

from typing import Literal

from rllib_parse.core.options import Options, option


class CommonLearningOptions(Options):
    lr: float | None = option(None, "The learning rate at the start.", gt=0)
    final_lr_fraction: float | None = option(None, "The share of --lr that is left at the end.", ge=0, le=1)
    gamma: float | None = option(None, "The discount.", ge=0, le=1)
    td_lambda: float | None = option(None, "The λ of the returns; 0 is one-step TD.", ge=0, le=1)
    grad_clip: float | None = option(None, "The largest gradient norm; 0 for no limit.", ge=0)
    envs_per_runner: int | None = option(None, "The episodes that each runner plays at once.", ge=1)
    rollout_length: int | None = option(None, "The steps of each of those between updates.", ge=1)
    batch_size: int | None = option(None, "The steps in one update, over all learners.", ge=1)
    value_coeff: float | None = option(None, "All but DQN: the weight of the value loss.", ge=0)
    weight_decay: float | None = option(None, "Adam's decoupled weight decay.", ge=0)
    average_fraction: float | None = option(
        None, "Give the policy whose weights are averaged over this last share of the budget.", ge=0, le=1
    )


class PolicyGradientOptions(Options):
    epochs: int | None = option(None, "PPO: passes over each round's steps.", ge=1)
    clip: float | None = option(None, "PPO: the clipping range.", gt=0)
    entropy_coeff: float | None = option(None, "The weight of the entropy bonus.", ge=0)


class WholeEpisodeOptions(Options):
    samples: int | None = option(
        None, "A2C and PPO: play this many whole episodes of an example, as each other's baseline.", ge=0
    )
    searches: int | None = option(
        None, "Begin this many times, and keep the policy whose learned reward had the least loss.", ge=0
    )
    search_fraction: float | None = option(None, "The budget's share for all the searches.", gt=0, lt=1)
    search_length: int | None = option(None, "The longest example at a search's end; 0 for any.", ge=0)
    search_entropy: float | None = option(None, "The least entropy of a choice at a search's start.", ge=0)
    settle_fraction: float | None = option(
        None, "The last share of the budget, in which only the learned reward's model learns.", ge=0, le=1
    )
    settle_length: int | None = option(None, "The longest example at the end of settling; 0 for any.", ge=0)


class QLearningOptions(Options):
    replay_capacity: int | None = option(None, "The steps kept for replay; 0 for none.", ge=0)
    replay_ratio: float | None = option(None, "Steps replayed for each step taken.", gt=0)
    learning_starts: int | None = option(None, "Steps before the first update.", ge=0)
    target_update: int | None = option(None, "Steps between target copies; 0 for no target.", ge=0)
    double_q: bool | None = option(None, "Use double Q-learning.")
    td_loss: Literal["huber", "mse"] | None = option(None, "The loss on the TD error.")
    final_epsilon: float | None = option(None, "The last exploration rate.", ge=0, le=1)
    exploration_fraction: float | None = option(None, "The budget's share that ε falls over.", gt=0, le=1)


class SearchOptions(Options):
    reference: Literal["optimal", "suboptimal", "bad"] | None = option(None, "The teacher.")
    roll_in: Literal["reference", "learned"] | None = option(None, "Who reaches the states.")
    handover_fraction: float | None = option(
        None, "The budget's share over which a learned roll-in takes over.", ge=0, le=1
    )
    cost_loss: Literal["softmax", "logistic"] | None = option(None, "How scores are fitted to costs.")
    free_weight: float | None = option(
        None, "The weight of passing over a best action, against the others' costs.", gt=0
    )
    max_cost: float | None = option(None, "The most that one mistake counts.", gt=0)
    roll_out: Literal["reference", "mixture", "learned"] | None = option(None, "LOLS: who plays a trial out.")
    beta: float | None = option(None, "LOLS: the reference's share of a mixture's roll-outs.", ge=0, le=1)
    roll_out_actions: int | None = option(None, "LOLS: the most actions to try in a state.", ge=2)
    roll_out_horizon: int | None = option(None, "LOLS: the most steps of a roll-out; 0 for no limit.", ge=0)


class HindsightOptions(Options):
    ppo_fraction: float | None = option(
        None, "The last share of the budget, which PPO takes over.", ge=0, le=1
    )
    temperature: float | None = option(None, "Divides the scores that it samples from, at first.", gt=0)
    lessons_per_episode: int | None = option(None, "The most states that are kept of one episode.", ge=1)


class LearningOptions(
    HindsightOptions,
    SearchOptions,
    QLearningOptions,
    WholeEpisodeOptions,
    PolicyGradientOptions,
    CommonLearningOptions,
):
    pass
