import pytest

from nextrank.fusion.model import FusionModel


@pytest.fixture
def spy(monkeypatch):
    """Every lineup that a fusion model is given from now on, with the features that it got."""
    seen, rank = [], FusionModel.rank

    def watched(model, lineup):
        features, logits = rank(model, lineup)
        seen.append((model, lineup, features))
        return features, logits

    monkeypatch.setattr(FusionModel, "rank", watched)
    return seen
