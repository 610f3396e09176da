from itertools import product

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rllib_parse
from rllib_parse import make_packed
from rllib_parse.core.packed import Rows
from rllib_parse.envs.chart.encoders import recurrent
from rllib_parse.envs.chart.encoders.catalogue import ENCODERS
from rllib_parse.envs.chart.encoders.inputs import POSITIONS
from rllib_parse.nn import cells, groups
from rllib_parse.nn.building import build_model, model_options
from rllib_parse.nn.fused import score_terms
from rllib_parse.nn.interface import Term
from rllib_parse.nn.lookups import summed
from rllib_parse.nn.policy import Actor
from rllib_parse.nn.running_attention import extend_attention, table_width
from rllib_parse.nn.transfer import upload
from rllib_parse.runs.reproduce import PAPER_ENCODERS
from tests.options import chart_options

SLOTS = np.arange(3)


@pytest.fixture
def env():
    """Three episodes of different lengths, one of them not yet begun."""
    env, rng = make_packed("rllib_parse/Height7-v0"), np.random.default_rng(0)
    for slot, steps in enumerate([9, 0, 24]):
        env.reset(slot, slot)
        for _ in range(steps):
            env.step(SLOTS[[slot]], rng.integers(env.action_counts(SLOTS[[slot]]).sum(1)))
    return env


def model_for(env, **options):
    torch.manual_seed(0)
    chosen = {"encoder": "gru", "hidden_size": 12} | {
        name: value for name, value in options.items() if value != "cues"
    }
    return build_model(env.task, model_options(env.task.family, chosen))


@pytest.mark.parametrize(
    ("encoder", "inputs"),
    [
        *product([*sorted(ENCODERS.keys() - {"table"}), "window"], ["cues"]),
        *product(PAPER_ENCODERS, ["paper"]),
    ],
)
def test_neighbours_later_steps_and_memory_change_no_score(env, encoder, inputs, monkeypatch):
    monkeypatch.setattr("rllib_parse.envs.chart.encoders.attention.BLOCK_PAIRS", 1000)
    if encoder == "window":
        env = rllib_parse.make_packed("rllib_parse/Dependency-v0")
        for slot in SLOTS:
            env.reset(slot, env.examples[-1 - slot])
        for _ in range(9):
            env.step(SLOTS, env.observe(SLOTS).candidates.sizes // 2)
    model = model_for(env, encoder=encoder, inputs=inputs)

    def scores(packed):
        return model(model.tensors(packed), values=True)

    trajectories = [env.trajectory(slot) for slot in SLOTS]
    alone = [
        scores(env.replay([whole._replace(choices=whole.choices[:step], first=step)]))
        for whole in trajectories
        for step in range(len(whole.choices) + 1)
    ]
    assert_close(tuple(scores(env.replay(trajectories))), tuple(map(torch.cat, zip(*alone, strict=True))))

    actor = Actor(model, env, len(SLOTS))
    for slots in (SLOTS, SLOTS[[2, 0]], SLOTS, SLOTS[[1]], SLOTS):
        cached_scores, observations = actor.scores(slots)
        assert_close(torch.from_numpy(cached_scores), scores(observations).candidates.detach())
        env.step(slots, observations.candidates.sizes - 1)


def dense_edge(inputs, grammar, row, numbers=True):
    """The paper's vector for an edge, written out."""
    start, end, symbol, rule, dot = row[:5]
    size = len(grammar.categories)
    slots = torch.zeros(1 + grammar.max_rhs, size)
    for slot, slot_symbol in enumerate([symbol, *(grammar.rules[rule].rhs if rule >= 0 else ())]):
        slots[slot] = (
            torch.eye(size)[slot_symbol] if slot_symbol < size else inputs.word_vectors[slot_symbol - size]
        )
    ones = [torch.eye(POSITIONS)[start], torch.eye(POSITIONS)[end], torch.eye(grammar.max_rhs + 1)[dot]]
    return torch.cat([slots.flatten(), torch.cat(ones) * numbers])


def dense_weight(inputs, role):
    return torch.cat([inputs.symbols[role].flatten(0, 1), inputs.numbers[role]])


def test_the_papers_actions_equal_their_dense_form(env):
    model = model_for(env, inputs="paper")
    env.reset(2, 2)
    while not env.action_counts(SLOTS[[2]]).all():  # Until all three kinds are on offer.
        env.step(SLOTS[[2]], env.shortest_finish(2)[1][-1:])
    inputs, batch = model.encoder.inputs, model.tensors(env.observe(SLOTS[[2]]))
    edges, actions = (
        [dense_edge(inputs, env.grammar, row) for row in batch.sequences["edges"].values.tolist()],
        [],
    )
    for row in batch.candidates.values.tolist():
        kind, extends, child = row[5:]
        if kind == 0:
            actions.append(torch.zeros(2 * len(edges[0])))
        else:
            pair = (
                [edges[child], dense_edge(inputs, env.grammar, row, False)]
                if kind == 1
                else [edges[extends], edges[child]]
            )
            actions.append(torch.cat(pair))
    assert set(batch.candidates["kind"].tolist()) == {0, 1, 2}
    weight = torch.cat([dense_weight(inputs, "first"), dense_weight(inputs, "second")])
    assert_close(summed(inputs.candidate_terms(batch)), torch.stack(actions) @ weight)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_two_way_encoder_equals_torchs_on_dense_inputs(env, name):
    model = model_for(env, encoder=f"bi{name.lower()}", inputs="paper")
    encoder, batch = model.encoder, model.tensors(env.observe(SLOTS[[2]]))
    assert isinstance(encoder, recurrent.RecurrentEncoder)
    dense = torch.stack(
        [dense_edge(encoder.inputs, env.grammar, row) for row in batch.sequences["edges"].values.tolist()]
    )
    reference, weights = getattr(torch.nn, name)(dense.shape[1], 12, bidirectional=True), {}
    halves = dense_weight(encoder.inputs, "edge").chunk(2, 1)
    for suffix, cell, half in zip(
        ["l0", "l0_reverse"], [encoder.onward, encoder.reverse], halves, strict=True
    ):
        torch.nn.init.normal_(cell.bias, std=0.2)
        parts = {
            "weight_ih": half.T,
            "weight_hh": cell.weight.T,
            "bias_ih": 0 * cell.bias,
            "bias_hh": cell.bias,
        }
        weights |= {f"{part}_{suffix}": value for part, value in parts.items()}
    final = torch.func.functional_call(reference, weights, dense)[1]
    theirs, ours = (final[0] if name == "LSTM" else final).flatten(), encoder(batch).states[0]
    assert_close(ours, theirs)
    learnt = [
        encoder.onward.weight,
        encoder.reverse.weight,
        encoder.onward.bias,
        encoder.inputs.symbols["edge"],
    ]
    assert_close(*(torch.autograd.grad(output.square().sum(), learnt) for output in (ours, theirs)))


@pytest.mark.parametrize("cell_class", [cells.ElmanCell, cells.GRUCell, cells.LSTMCell])
def test_the_compiled_pass_equals_torchs(cell_class, monkeypatch):
    torch.manual_seed(0)
    cell, first, length = cell_class(13), torch.randint(20, (70,)), torch.randint(10, (70,))
    plan = upload(cells.schedule(first.numpy(), length.numpy(), 1), first.device)
    gates = (4 * torch.randn(30, 13 * cell.gate_count)).requires_grad_()
    carry, outputs_and_gradients = torch.randn(70, 13 * cell.carry_count, requires_grad=True), []
    for can_use_kernels in (cells.can_use_kernels, lambda _: False):
        monkeypatch.setattr(cells, "can_use_kernels", can_use_kernels)
        outputs = cell.run(gates, plan, carry)
        total = sum(output.sin().sum() for output in outputs)
        outputs_and_gradients.append(
            (*outputs, *torch.autograd.grad(total, [gates, carry, *cell.parameters()]))
        )
    assert_close(*outputs_and_gradients, atol=1e-4, rtol=1e-4)


def test_attention_equals_torchs_with_its_outputs_averaged(env):
    model = model_for(env, encoder="attention")
    batch = model.tensors(env.observe(SLOTS[[2]]))
    parts = model.encoder.inputs.edge_vectors(batch)[None].chunk(3, 2)
    assert_close(
        model.encoder(batch).states, torch.nn.functional.scaled_dot_product_attention(*parts).mean(1)
    )


def test_attention_over_an_episodes_states_has_the_gradient_of_each_state_alone(env):
    encoder = model_for(env, encoder="attention").encoder
    edges = (3 * torch.randn(20, 36)).requires_grad_()
    first, count = torch.tensor([0, 0, 9, 0, 9, 20]), torch.tensor([9, 0, 11, 4, 1, 0])
    alone = [
        torch.nn.functional.scaled_dot_product_attention(*edges[None, start : start + size].chunk(3, 2))
        for start, size in zip(first, count, strict=True)
    ]
    theirs = torch.cat([outputs.sum(1) / max(1, outputs.shape[1]) for outputs in alone])
    ours = encoder.summarise(edges, first, count)
    assert_close(ours, theirs)
    gradients = (torch.autograd.grad(states.sin().sum(), edges) for states in (ours, theirs))
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("scale", [1, 20])
def test_running_attention_equals_torchs_however_the_rows_arrive(scale):
    rows = torch.randn(40, 36, generator=torch.Generator().manual_seed(0)) * scale
    table = np.full((40, table_width(12)), np.nan, np.float32)
    for done, count in ((0, 1), (1, 1), (1, 30), (30, 31), (31, 40), (0, 5)):
        extend_attention(table, done, rows[done:count].numpy(), mean := np.zeros(12, np.float32))
        theirs = torch.nn.functional.scaled_dot_product_attention(*rows[None, :count].chunk(3, 2))
        assert_close(torch.from_numpy(mean), theirs[0].mean(0), atol=1e-4 * scale, rtol=1e-4)


def test_the_fused_layer_equals_plain_torch():
    torch.manual_seed(0)
    tables, weight = (
        [torch.randn(size, 19, requires_grad=True) for size in (3, 8)],
        torch.randn(19, requires_grad=True),
    )
    terms, outer = [Term(table, torch.randint(len(table), (50,))) for table in tables], torch.randn(50).relu()
    plain = summed(terms).relu() @ weight
    # Other precisions, like other devices, take the uncompiled path.
    unfused = score_terms([Term(rows.double(), index) for rows, index in terms], weight.double()).float()
    for scores in (score_terms(terms, weight), unfused):
        assert_close(scores, plain)
        assert_close(
            *(
                torch.autograd.grad(compared_scores, [*tables, weight], outer, retain_graph=True)
                for compared_scores in (scores, plain)
            )
        )
    with pytest.raises(IndexError, match="outside its rows"):
        score_terms([Term(tables[0], torch.tensor([3]))], weight)


def test_a_detached_value_trains_only_its_head(env):
    model = model_for(env, detach_value=True)
    model(model.tensors(env.observe(SLOTS)), values=True).values.sum().backward()
    assert {name.split(".")[0] for name, weight in model.named_parameters() if weight.grad is not None} == {
        "value_head"
    }


def test_choices_stay_within_their_groups():
    rows = Rows(np.zeros((6, 1)), np.array([0, 1, 4, 6]), ("any",))
    scores = np.array([-9.0, 1, 3, 3, 0, np.log(3)])
    assert groups.best_choices(scores, rows).tolist() == [0, 1, 1]
    rng = np.random.default_rng(0)
    assert np.mean([groups.sampled_choices(scores, rows, rng)[2] for _ in range(2000)]) == pytest.approx(
        0.75, abs=0.03
    )
    logits = torch.from_numpy(scores)
    expected = torch.cat([part.log_softmax(0) for part in logits.split([1, 3, 2])])
    assert_close(groups.log_softmax(logits + 1000, rows.map(torch.from_numpy)), expected)


def test_the_table_knows_a_chart_whatever_its_order():
    env = make_packed("rllib_parse/Height4-v0")
    for slot, choices in enumerate([[0, 0, 1], [0, 1, 0], [0, 1]]):
        env.reset(slot, 0)
        for choice in choices:
            env.step(SLOTS[[slot]], np.array([choice]))
    table = build_model(env.task, chart_options(encoder="table"))
    keys = [set(table.keys(table.tensors(env.observe(SLOTS[[slot]])))) for slot in SLOTS]
    assert keys[0] == keys[1] and len(keys[0]) > 1 and keys[0].isdisjoint(keys[2])
