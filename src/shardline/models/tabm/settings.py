"""The keys of `train` for `tabm`."""

from typing import Annotated

from pydantic import Field

from shardline.models.networks.settings import LayerSettings


class TabMSettings(LayerSettings):
    """For `tabm`."""

    members: Annotated[int, Field(ge=2, le=256)] = 16
    """How many members the ensemble of `tabm` has."""
    bins: Annotated[int, Field(ge=1, le=512)] = 48
    """The most linear pieces in `tabm`'s embedding of a number."""
