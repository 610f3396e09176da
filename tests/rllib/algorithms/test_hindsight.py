"""Learning from one's own episodes, with no oracle."""

import numpy as np
import pytest
from torch.testing import assert_close

import rllib_parse
from rllib_parse import InputError
from rllib_parse.envs.chart import sentence
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.rllib.algorithms import hindsight
from rllib_parse.rllib.experience import States
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options

pytestmark = pytest.mark.usefixtures("ray_session")
SMALL = {"algo": "hindsight", "encoder": "boundary", "hidden_size": 16, "validations": 0, "steps": 4096}
SMALL |= {"lr": 0.01, "batch_size": 32}  # So few steps need more updates.


def trained(task, **options):
    algorithm = algorithm_config(train_options(SMALL | options), task).build_algo()
    results = []
    while algorithm.progress < 1:
        results.append(algorithm.train())
    algorithm.stop()
    return algorithm.policy(), results


def test_it_learns_the_same_weights_with_reversed_rewards_and_a_broken_oracle(task, monkeypatch):
    policy, results = trained(task)
    assert results[-1]["train_regret"] < 2 and not policy.has_values  # The random policy's is over 4.

    forest = sentence.Forest  # Each sentence gets the forest of its mirror image, which has no parse.
    monkeypatch.setattr(sentence, "Forest", lambda grammar, words, *_: forest(grammar, words[::-1].copy()))
    for name in ("reference_costs", "shortest_finish"):
        monkeypatch.setattr(PackedChartEnv, name, None)
    other, theirs = trained(task, reward_useful=-0.75, reward_useless=-0.25)
    assert theirs[-1]["train_return"] != results[-1]["train_return"]
    assert_close(other.model.state_dict(), policy.model.state_dict(), atol=0, rtol=0)


def test_its_episodes_outlast_the_step_limit(task):
    _, results = trained(task, train_step_limit=2, steps=2048)
    assert results[-1]["train_steps"] > 5 and results[-1]["learning"]["replay_steps"] > 1000


def state_observations(observations):
    """Returns, for each state, its row and its candidates' rows."""
    candidates = np.split(observations.candidates.values, observations.candidates.offsets[1:-1])
    return [
        (state.tolist(), rows.tolist())
        for state, rows in zip(observations.states.values, candidates, strict=True)
    ]


def test_replayed_sequences_equal_their_consecutive_states_taken_singly(task, monkeypatch):
    length, max_sequences = 5, 3
    monkeypatch.setattr(hindsight, "MAX_STATES_PER_EPISODE", length * max_sequences)
    algorithm = algorithm_config(train_options(SMALL, sequence_length=length), task).build_algo()
    env, model = algorithm.env_runner.env, algorithm.current_model().eval()
    fragments = algorithm.env_runner.sample(400).fragments
    episodes = [fragment for fragment in fragments if fragment.terminated]
    # The sequences of a long episode are subsampled, and the last one of an episode may be short.
    assert max(len(episode.rewards) for episode in episodes) > length * (max_sequences + 1)
    sequence_lengths = []
    for episode in episodes:
        already_held = len(algorithm.replay)
        minibatches = algorithm.minibatches([episode], len(episode.rewards))
        new_sequences = algorithm.replay[already_held:]
        assert len(new_sequences) <= max_sequences
        for sequence in new_sequences:
            first = sequence.trajectory.first
            steps = range(first, min(first + length, len(episode.rewards)))
            singles = [env.labelled_states(episode.trajectory, np.array([step]))[0] for step in steps]
            together = States([sequence], env, model)
            apart = States(singles, env, model)
            assert state_observations(env.replay([sequence.trajectory])) == state_observations(
                env.replay([single.trajectory for single in singles])
            )
            assert together.costs.tolist() == apart.costs.tolist()
            assert_close(model(together.batch).candidates, model(apart.batch).candidates)
            sequence_lengths.append(len(steps))
    assert min(sequence_lengths) < max(sequence_lengths) == length
    assert algorithm.extra_metrics()["replay_steps"] == sum(sequence_lengths)
    assert {len(minibatch) for minibatch in minibatches} == {SMALL["batch_size"] // length}
    algorithm.stop()


def test_training_on_sequences_learns_and_resumes_exactly(task, tmp_path):
    options = train_options(SMALL, sequence_length=4, replay_capacity=400)
    original = algorithm_config(options, task).build_algo()
    assert 200 < original.train()["learning"]["replay_steps"] < 400  # Some of its 100 sequences are short.
    resumed = type(original).from_checkpoint(original.save_to_path(tmp_path))
    assert resumed.extra_metrics() == original.extra_metrics()
    for algorithm in (original, resumed):
        results = algorithm.train()
        assert results["progress"] == 1 and results["train_regret"] < 3  # The random policy's is over 4.
        algorithm.stop()
    assert_close(resumed.policy().model.state_dict(), original.policy().model.state_dict(), atol=0, rtol=0)


def test_an_encoder_with_no_cues_learns_and_plays_another_grammar(tmp_path):
    results = rllib_parse.train(out=tmp_path, **SMALL | {"encoder": "messages"})
    assert results["regret"] < results["baselines"]["random"]["regret"] / 3 and "no cues" in results["agent"]
    higher = rllib_parse.evaluate(tmp_path, height=5)
    assert higher["grammar"] == "the corpus's" and higher["regret"] < higher["baselines"]["random"]["regret"]


def test_what_it_cannot_use_is_refused_or_pointed_out(task):
    with pytest.raises(InputError, match="can look back"):
        algorithm_config(
            train_options(env="dependency", algo="hindsight"), rllib_parse.load_task(env="dependency")
        )
    for options, reason in (({"replay_capacity": 0}, "replay_capacity"), ({"target": "gold"}, "any parse")):
        with pytest.raises(InputError, match=reason):
            algorithm_config(train_options(SMALL | options), task)
    with pytest.raises(InputError, match="'gamma' does not apply to hindsight"):
        train_options(SMALL, gamma=0.3)
