"""Ranks with a self-attention model of the order of a user's items."""

from nextrank.backends.trained import TrainedBackend
from nextrank.models.sasrec import SASRecModel


class SASRec(TrainedBackend):
    stored_as = "sasrec"
    Model = SASRecModel
