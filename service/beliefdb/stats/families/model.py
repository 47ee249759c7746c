"""A model: a family with its constants and a prior, which together turn totals into a posterior."""

from functools import cached_property

import msgspec

from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.stats.families import AnyFamily, get_family_class, select_family_for_prior
from beliefdb.validation.json_decoder import StrictStruct

_CACHE_SIZE_BYTES = 16 * 2**20


class Model:
    """A family and a validated prior, with the JSON in which they are stored."""

    def __init__(self, family: AnyFamily, prior: StrictStruct) -> None:
        """Create a model from a `prior` that `family` has validated."""
        self.family = family
        self.prior = prior
        self.known_json = msgspec.json.encode(family.known).decode()

    @cached_property
    def prior_json(self) -> str:
        """The prior as it is stored."""
        return msgspec.json.encode(self.prior).decode()

    @cached_property
    def prior_number_count(self) -> int:
        """The count of numbers in the prior."""
        return _count_numbers(msgspec.to_builtins(self.prior))

    def estimate_size_bytes(self) -> int:
        """Estimate the memory that the model occupies in a cache."""
        return 200 + len(self.known_json) + len(self.prior_json)

    def with_prior(self, prior: object) -> Model:
        """Return a model with the same likelihood and `prior`, which is unvalidated user input."""
        return _create_model(self.family, prior)

    def shares_likelihood(self, other: Model) -> bool:
        """Return whether every batch has the same statistics under this model and `other`."""
        if self is other:
            return True
        return self.family.name == other.family.name and self.known_json == other.known_json


# The key is the model's whole content, so an item cannot become stale, and equal beliefs share one model.
_model_cache: ThreadSafeLRUCache[tuple[str, str, str], Model] = ThreadSafeLRUCache(
    _CACHE_SIZE_BYTES, Model.estimate_size_bytes
)


def define_model(family_name: str, known: object, prior: object) -> Model:
    """Validate the user input `family_name`, `known` and `prior`, and return their model."""
    family_class = get_family_class(family_name)
    return _create_model(family_class(known), prior)


def load_model(family_name: str, known_json: str, prior_json: str) -> Model:
    """Return the model for the stored columns of a belief, from the cache if possible."""
    cache_key = family_name, known_json, prior_json
    if cached_model := _model_cache.get(cache_key):
        return cached_model
    model = define_model(family_name, msgspec.json.decode(known_json), msgspec.json.decode(prior_json))
    return _model_cache.put(cache_key, model)


def _create_model(family: AnyFamily, prior: object) -> Model:
    """Return the model with the likelihood of `family` and the unvalidated `prior`."""
    selected_family = select_family_for_prior(family, prior)
    return Model(selected_family, selected_family.parse_prior(prior))


def _count_numbers(value: object) -> int:
    """Return the count of scalars in the JSON `value`."""
    if isinstance(value, dict):
        return sum(map(_count_numbers, value.values()))
    if isinstance(value, list):
        return sum(map(_count_numbers, value))
    return 1
