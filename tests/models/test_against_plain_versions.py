"""The served models and hand-made gradients, each beside its plain version."""

import numpy as np
import pytest
import torch

from nextrank.fusion.network import Network, logits_of
from nextrank.models.dcnv2 import DCNv2Model
from nextrank.models.lightgcn import LightGCNModel
from nextrank.models.sasrec import SASRecModel
from nextrank.models.taste import taste_vectors
from nextrank.schema.sequences import Events
from nextrank.training.fit import retrieval
from nextrank.training.fit.batches import Windows, next_items
from nextrank.training.fit.dcnv2 import DCNv2Network
from nextrank.training.fit.dropout import PooledDropout
from nextrank.training.fit.fusion.learning import FusionNetwork
from nextrank.training.fit.lightgcn import Graph, LightGCNNetwork
from nextrank.training.fit.retrieval import CatalogScorer
from nextrank.training.fit.sampling import log_sum_exp
from nextrank.training.fit.sasrec_network import SASRecNetwork, Shape
from nextrank.training.fit.sparse_adamw import DECAY_EVERY, SparseAdamW
from nextrank.training.prepare.split import split_last

ITEMS = 30
EVERY_ITEM = np.arange(ITEMS)


@pytest.fixture(params=range(3))
def rng(request):
    torch.manual_seed(request.param)
    return np.random.default_rng(request.param)


@pytest.fixture
def events(rng):
    offsets = np.cumsum([0, 3, *rng.integers(0, 16, 12)])
    items = rng.integers(ITEMS, size=offsets[-1])
    return Events(offsets, items, np.full(len(items), np.nan), np.full(len(items), -1))


def scrambled(network):
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("tuned", [True, False])
def test_sasrec_alone_equals_torch_in_a_batch_of_other_lengths(rng, tuned):
    embeddings = rng.normal(size=(ITEMS, 8)).astype("f")
    network = scrambled(SASRecNetwork(embeddings, Shape(32, 3 - 2 * tuned, 50), 0.2, tuned))
    model, items = SASRecModel(network.export()), network.item_vectors()
    batch = rng.integers(ITEMS, size=(3, 50))
    for rows, states, length in zip(batch, network(items[batch]), (1, 7, 50), strict=True):
        expected = items @ states[length - 1]
        np.testing.assert_allclose(model.score(rows[:length], EVERY_ITEM), expected, atol=1e-4)
    np.testing.assert_allclose(
        model.linear(embeddings, "from_text"), items - network.ids, atol=1e-5
    )


def test_dcnv2_equals_torch(rng):
    network, history = scrambled(DCNv2Network(ITEMS)), rng.integers(ITEMS, size=14)
    real = torch.ones(1, 10, dtype=torch.bool)
    expected = network(torch.tensor(history[None, -10:]), real, torch.arange(ITEMS)[None])[0]
    found = DCNv2Model(network.export()).score(history, EVERY_ITEM)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("reads_list", [True, False])
def test_fusion_equals_torch_up_to_a_constant(rng, reads_list):
    features, names = torch.randn(40, 9), ["popularity.all", "new.flag", *"abcdefg"]
    network = scrambled(FusionNetwork(names, features * 9 + 1, reads_list))
    weights = {name.replace(".", "_"): value for name, value in network.export()[1].items()}
    compiled = Network(np.arange(9), *(weights[name] for name in Network._fields[1:]))
    found = logits_of(compiled, features.numpy().T.copy())
    plain = network(features, features.mean(0, keepdim=True), torch.zeros(40, dtype=torch.long))
    assert np.ptp(found - plain.numpy()) < 1e-4


def test_lightgcn_equals_dense_propagation(events):
    users = len(events)
    links = torch.zeros(users + ITEMS, users + ITEMS)
    links[events.users, users + events.items] = links[users + events.items, events.users] = 1
    scale = links.sum(0).clamp(min=1) ** -0.5
    step = scale[:, None] * links * scale
    graph, network = Graph(events, ITEMS, torch.device("cpu")), LightGCNNetwork(users + ITEMS)
    plain = sum(step.matrix_power(power) for power in range(4)) @ network.nodes / 4
    torch.testing.assert_close(network(graph), plain)
    gradients = [torch.autograd.grad(x.sin().sum(), network.nodes) for x in (network(graph), plain)]
    torch.testing.assert_close(*gradients)
    # A vector built from the history lacks only the user's own first layer.
    built = LightGCNModel(network.export(graph)).user(events.items[:3])
    np.testing.assert_allclose(built, (plain - network.nodes / 4)[0].detach(), atol=1e-5)


def test_log_sum_exp_equals_torch(rng):
    logits = (30 * torch.randn(6, 40)).requires_grad_()
    ours, plain = log_sum_exp(logits), logits.logsumexp(1)
    torch.testing.assert_close(ours, plain)
    gradients = [torch.autograd.grad(x.sqrt().sum(), logits) for x in (ours, plain)]
    torch.testing.assert_close(*gradients)


def test_pooled_dropout_drops_its_share_and_keeps_the_mean(rng):
    drop, ones = PooledDropout(0.4), torch.ones(100, 500)
    first, second = drop(ones), drop(ones)
    assert (first == 0).float().mean() == pytest.approx(0.4, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert not torch.equal(first, second)


def test_windows_predict_each_event_but_the_first_once(rng, events):
    windows, predicted = Windows.covering(events, 4), []
    for batch in windows.by_length(10, rng):
        places, real = windows.padded(batch)
        predicted += places[:, 1:][real[:, 1:]].tolist()
    assert sorted(predicted) == np.flatnonzero(events.positions > 0).tolist()


def test_what_is_predicted_comes_from_the_users_next_basket(rng):
    times = np.array([1.0, 1, 2, 2, 2, 3, 3, 4])
    following, exists = next_items(Events(np.array([0, 6, 8]), np.arange(8), times, times), rng)
    assert exists.tolist() == [True] * 5 + [False, True, False]
    assert set(following[:2]) <= {2, 3, 4}
    assert following[[2, 3, 4, 6]].tolist() == [5, 5, 5, 7]


def test_retrieval_equals_sorting_without_seen_items(events, monkeypatch):
    monkeypatch.setattr(retrieval, "FEWEST_IN_BLOCK", 5)
    monkeypatch.setattr(retrieval, "SCORES_PER_BLOCK", 1)
    stage = split_last(events, np.ones(1, bool))
    users, items = torch.randn(len(stage), 4), torch.randn(ITEMS, 4)
    retriever = CatalogScorer(stage, users, items, mask_seen=True)
    found = zip(retriever.top(), retriever.target_ranks(), strict=True)
    cases = zip(users, stage.histories(), stage.targets, found, strict=True)
    for user, history, target, (top, rank) in cases:
        plain = [row for row in (-items @ user).argsort().tolist() if row not in history]
        assert top.tolist() == plain
        assert rank == (plain.index(target) + 1 if target in plain else np.inf)


def test_sparse_steps_leave_rare_rows_where_adamw_does(rng):
    first = torch.randn(ITEMS, 4)
    steps = 4 * DECAY_EVERY
    # Each row has a gradient every thirty steps, and the last steps let the momentum run out.
    batches = [(torch.tensor([step % ITEMS]), torch.randn(4).sign()) for step in range(steps)]
    ends = []
    for kind in (torch.optim.AdamW, SparseAdamW):
        table, other = torch.nn.Parameter(first.clone()), torch.nn.Parameter(torch.ones(1))
        optimizer = kind([table, other], 0.01, betas=(0.9, 0.98), weight_decay=0.05)
        for step, (rows, signs) in enumerate(batches):
            optimizer.zero_grad()
            vectors = torch.nn.functional.embedding(rows, table, sparse=kind is SparseAdamW)
            ((vectors @ signs) * (2 * ITEMS <= step < steps - DECAY_EVERY) + other).backward()
            optimizer.step()
        ends.append((table.detach(), other.item()))
    (plain, plain_other), (found, found_other) = ends
    assert (plain - first).abs().mean() > 0.1
    np.testing.assert_allclose(found, plain, atol=0.02)
    assert found_other == plain_other


def test_taste_equals_a_dense_decomposition(events):
    """With fewer users than its rank, it keeps every direction."""
    matrix = np.zeros((len(events), ITEMS))
    np.add.at(matrix, (events.users, events.items), 1)
    matrix /= np.sqrt((matrix.sum(1, keepdims=True) + 1) * (matrix.sum(0) + 5))
    _, values, axes = np.linalg.svd(matrix, full_matrices=False)
    plain = axes.T * values**2
    plain /= np.linalg.norm(plain, axis=1, keepdims=True) + 1e-9
    found = taste_vectors(events, ITEMS)
    np.testing.assert_allclose(found @ found.T, plain @ plain.T, atol=1e-3)
