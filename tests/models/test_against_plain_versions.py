"""The numpy models, sparse counts and hand-made gradients, each beside its plain version."""

import numpy as np
import pytest
import torch

from nextrank.fitting.batches import Windows
from nextrank.fitting.dropout import PooledDropout
from nextrank.fitting.retrieval import Retriever
from nextrank.fitting.sampling import log_sum_exp
from nextrank.fitting.split import validation_stage
from nextrank.models.dcnv2.model import DCNv2Model
from nextrank.models.dcnv2.train import DCNv2Network
from nextrank.models.fusion.model import FusionRanker
from nextrank.models.lightgcn.model import LightGCNModel
from nextrank.models.lightgcn.train import Graph, LightGCNNetwork
from nextrank.models.neighbours import Neighbours
from nextrank.models.sasrec.model import SASRecModel
from nextrank.models.sasrec.network import SASRecNetwork
from nextrank.models.signals import FEATURES
from nextrank.schema.events import Sequences
from nextrank.training import neighbours
from nextrank.training.fusion_network import FusionNetwork
from nextrank.training.taste import taste_vectors

ITEMS = 30
EVERY_ITEM = np.arange(ITEMS)


@pytest.fixture(params=range(3))
def rng(request):
    torch.manual_seed(request.param)
    return np.random.default_rng(request.param)


@pytest.fixture
def events(rng):
    offsets = np.cumsum([0, 3, *rng.integers(0, 16, 12)])
    return Sequences(offsets, rng.integers(ITEMS, size=offsets[-1]))


def scrambled(network):
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("tuned", [True, False])
def test_sasrec_alone_equals_torch_in_a_batch_of_other_lengths(rng, tuned):
    embeddings = rng.normal(size=(ITEMS, 8)).astype("f")
    network = scrambled(SASRecNetwork(embeddings, 0.2, tuned))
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


def test_fusion_equals_torch_up_to_a_constant(rng):
    features = torch.randn(40, len(FEATURES))
    network = scrambled(FusionNetwork(features * 2 + 1))
    found = FusionRanker(network.export(), new_item_lift=0).logits(features.numpy().T)
    assert np.ptp(found - network(features).numpy()) < 1e-4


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
    built = LightGCNModel(network.export(graph)).user(events[0])
    np.testing.assert_allclose(built, (plain - network.nodes / 4)[0].detach(), atol=1e-5)


def test_neighbour_counts_equal_nested_loops(rng, events, monkeypatch):
    monkeypatch.setattr(neighbours, "PAIRS_PER_BLOCK", 50)
    plain = np.zeros((3, ITEMS + 1, ITEMS + 1))
    for items in map(events.__getitem__, range(len(events))):
        for place, later in enumerate(items):
            for gap, earlier in enumerate(items[:place][::-1][: neighbours.WINDOW]):
                plain[:, earlier, later] += neighbours.DECAY**gap, 0, 1
                plain[:, later, earlier] += 0, neighbours.DECAY**gap, 1
    history, candidates = rng.integers(-1, ITEMS, 25), rng.integers(-1, ITEMS, 60)
    found = Neighbours(neighbours.count_neighbours(events, ITEMS)).counts(history, candidates)
    np.testing.assert_allclose(found, plain[:, history][:, :, candidates], rtol=1e-3)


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
    numbered = Sequences(events.offsets, np.arange(len(events.items)))
    windows, predicted = Windows.covering(numbered, 4), []
    for batch in windows.by_length(10, rng):
        rows, real = windows.padded(batch)
        predicted += rows[:, 1:][real[:, 1:]].tolist()
    assert sorted(predicted) == numbered.items[numbered.positions > 0].tolist()


def test_retrieval_equals_sorting_without_seen_items(events):
    stage = validation_stage(events)
    users, items = torch.randn(len(stage), 4), torch.randn(ITEMS, 4)
    retriever = Retriever(stage, users, items, mask_seen=True)
    found = zip(retriever.top(), retriever.target_ranks(), strict=True)
    cases = zip(users, stage.histories(), stage.targets, found, strict=True)
    for user, history, target, (top, rank) in cases:
        plain = [row for row in (-items @ user).argsort().tolist() if row not in history]
        assert top.tolist() == plain
        assert rank == (plain.index(target) + 1 if target in plain else np.inf)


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
