"""Each compiled layer against torch's own way, which a GPU takes."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rllib_parse import make_packed
from rllib_parse.core.packed import Rows, offsets_of
from rllib_parse.envs.chart.features import boundary_inputs
from rllib_parse.envs.chart.features.boundary_inputs import boundary_marks
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn import cells, groups, products, sparse
from rllib_parse.nn.building import build_model
from rllib_parse.nn.transfer import upload
from tests.options import chart_options

every_width = pytest.mark.parametrize("width", [1, 7, 16, 48, 67])


def assert_same_with_gradients(ours, theirs, inputs):
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    outer = torch.randn_like(ours)
    assert_close(
        *(torch.autograd.grad(output, inputs, outer) for output in (ours, theirs)), atol=1e-4, rtol=1e-4
    )


@every_width
def test_the_sparse_product(width):
    torch.manual_seed(0)
    table, matrix = torch.randn(9, width, requires_grad=True), torch.randn(5, 9).relu()
    entries = torch.cat([matrix.nonzero().int(), matrix[matrix > 0].view(torch.int32)[:, None]], 1)
    assert_same_with_gradients(sparse.sparse_product(entries, table, 5), matrix @ table, [table])
    with pytest.raises(IndexError, match="outside its matrix"):
        sparse.sparse_product(entries, table, 4)


@every_width
def test_the_linear_layer(width, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    torch.manual_seed(0)
    layer, rows = products.Linear(width, 2 * width + 1), torch.randn(601, width, requires_grad=True)
    ours = layer(rows)
    assert ours.grad_fn.name() != "AddmmBackward0"
    plain = torch.nn.functional.linear(rows, layer.weight, layer.bias)
    assert_same_with_gradients(ours, plain, [rows, *layer.parameters()])


@pytest.mark.parametrize("cell_class", [cells.ElmanCell, cells.GRUCell, cells.LSTMCell])
def test_a_gradient_that_fades_along_a_long_sequence_is_still_right(cell_class):
    torch.manual_seed(0)
    cell, length = cell_class(24), np.array([400, 150, 3])
    plan = upload(cells.schedule(length.cumsum() - length, length, 1), torch.device("cpu"))
    gates, gradients = torch.randn(length.sum(), 24 * cell.gate_count), []
    for dtype in (torch.float32, torch.float64):  # The second goes through torch.
        inputs = [gates.to(dtype).requires_grad_(), *cell.to(dtype).parameters()]
        last = cell.run(inputs[0], plan)[1]
        gradients.append([part.float() for part in torch.autograd.grad(last.sin().sum(), inputs)])
    assert not gradients[0][0][0].any()  # The first row's was not followed.
    assert_close(*gradients, atol=1e-5, rtol=1e-4)


def test_sums_softmaxes_and_maxima_within_groups():
    torch.manual_seed(0)
    sizes = [1, 20, 3, 9]
    values = (5 * torch.randn(sum(sizes))).requires_grad_()
    values.data[22] = values.data[23] = 99
    rows, parts = Rows(values, torch.from_numpy(offsets_of(np.array(sizes))), ()), values.split(sizes)
    sums, logs = groups.group_sum(values, rows), groups.log_softmax(values, rows)
    assert_same_with_gradients(sums, torch.stack([part.sum() for part in values.split(sizes)]), [values])
    assert_same_with_gradients(
        logs, torch.cat([part.log_softmax(0) for part in values.split(sizes)]), [values]
    )
    assert (groups.best_rows(values, rows) - rows.offsets[:-1]).tolist() == [part.argmax() for part in parts]


@pytest.fixture
def played():
    """A boundary model, and every state of three random episodes."""
    env, slots, rng = make_packed("rllib_parse/Height6-v0"), np.arange(3), np.random.default_rng(0)
    for slot in slots:
        env.reset(slot, slot)
    for _ in range(40):
        env.step(slots, rng.integers(env.observe(slots).candidates.sizes))
    torch.manual_seed(0)
    model = build_model(env.task, chart_options(encoder="boundary", hidden_size=21)).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    return model, env.replay([env.trajectory(slot) for slot in slots])


def test_the_sparse_boundaries_hold_the_dense_marks(played):
    model, observations = played
    grammar, (_, edges, views, _) = model.encoder.grammar, host_views(observations)
    marks, inputs = boundary_marks(grammar.tables, edges, views), model.encoder.prepare(observations)
    table = np.eye(boundary_inputs.PLACES * len(grammar.categories) + 4, dtype=np.float32)
    dense = sparse.sparse_product_arrays(inputs["boundaries"], table, inputs["boundary_count"])
    assert marks.any(axis=(0, 2)).all()
    np.testing.assert_equal(dense[:, : marks[0].size], marks.reshape(len(marks), -1))


def test_acting_without_torch_gives_torchs_scores(played):
    model, observations = played
    assert model.encoder.encode_arrays(observations)
    assert_close(
        torch.from_numpy(model.infer(observations)[0]), model(model.tensors(observations)).candidates
    )


@pytest.mark.parametrize("column", ["start", "end", "symbol", "rule", "dot"])
@pytest.mark.parametrize("table", ["edges", "candidates"])
def test_a_malformed_observation_is_refused(played, table, column):
    model, observations = played
    (observations.candidates if table == "candidates" else observations.sequences[table])[column][-2] = 10**6
    with pytest.raises(IndexError):
        model.infer(observations)
