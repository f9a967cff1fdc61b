"""The spec of `NETWORK+ngram`, which follows from the network's."""

from dataclasses import dataclass, field
from typing import Any, Self

from morphlm.models.spec import ModelSettings, ModelSpec

SUFFIX = "+ngram"


class InterpolatedSettings(ModelSettings):
    """It has no recipe keys: each part has its own, and the weights are fitted."""

    family = "causal"


@dataclass(frozen=True)
class InterpolatedSpec(ModelSpec):
    """A causal network's interpolation. It is never registered, since its name says what it is."""

    base: ModelSpec = field(kw_only=True)

    @classmethod
    def of(cls, base: ModelSpec) -> Self:
        """Derive it from a causal network's spec."""
        return cls(base.name + SUFFIX, InterpolatedSettings, base.network, base=base)

    @property
    def is_neural(self) -> bool:
        return True

    @property
    def parts(self) -> tuple[str, ...]:
        return self.base.name, "ngram"

    @property
    def model_type(self) -> str:
        """One that transformers does not know, or it would open the network alone."""
        return "morphlm_interpolated"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # `base` has registered itself
