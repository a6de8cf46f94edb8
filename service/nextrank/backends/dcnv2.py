"""Ranks with a deep and cross network over the pooled history and each candidate."""

from nextrank.backends.trained import TrainedBackend
from nextrank.models.dcnv2 import DCNv2Model


class DCNv2(TrainedBackend):
    stored_as = "dcnv2"
    Model = DCNv2Model
