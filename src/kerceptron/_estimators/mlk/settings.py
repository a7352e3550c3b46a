"""An MLK estimator's parameters, checked."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from kerceptron import features, kernels, losses
from kerceptron._description import WrongKindError, choice, integer, number
from kerceptron._layers import UPDATES, AnyLayer, Budget, DualLayer
from kerceptron._model.ring import MOST_RATE
from kerceptron.updates import RLS, Momentum

RIDGE = 0.01
LONGEST_MEMORY = 5e6
_LONGEST_DELAY = 10**15


class Settings(NamedTuple):
    """The parameters, checked. None stands for "auto"."""

    classifies: bool
    budget: Budget | None
    kernel: kernels.Kernel | None
    features: features.FeatureMap | None
    gamma: float | None
    alpha: float | None
    learning_rate: float | None
    forgetting: float | None
    update: str | Momentum | RLS
    hidden_layers: tuple[AnyLayer, ...] | None
    max_iter: int | None
    shuffle: bool
    given_replay: float | None
    delay: int | None
    max_categories: int
    loss: Any
    n_jobs: int | None

    @classmethod
    def checked(cls, model: Any) -> "Settings":
        classifies = model.classifies

        def unless_auto(name: str, check: Any, **limits: Any) -> Any:
            if isinstance(value := getattr(model, name), str):
                choice(name, value, ["auto"], "a number")
                return None
            return check(name, value, **limits)

        gamma = unless_auto("gamma", number, strict=True)
        alpha = unless_auto("alpha", number)
        forgetting = unless_auto("forgetting", number, highest=1, strict=True)
        if sum(value is not None for value in (model.kernel, model.features, gamma)) > 1:
            raise ValueError(
                "kernel, features and gamma each choose the last layer's form, so set only one"
            )
        update = _checked_update(model.update, classifies, alpha, forgetting)
        budget, hidden = model.budget, model.hidden_layers
        if not isinstance(model.shuffle, bool | np.bool_):
            raise WrongKindError(f"shuffle must be True or False, not {model.shuffle!r}")
        if hidden is not None and not (
            isinstance(hidden, list | tuple) and all(isinstance(x, AnyLayer) for x in hidden)
        ):
            raise WrongKindError(
                f"hidden_layers must be a list of DualLayer or ExplicitLayer, not {hidden!r}"
            )
        return cls(
            classifies,
            budget if budget is None or isinstance(budget, Budget) else Budget(budget),
            model.kernel,
            model.features,
            gamma,
            alpha,
            unless_auto("learning_rate", number, strict=True),
            forgetting,
            update,
            None if hidden is None else tuple(hidden),
            unless_auto("max_iter", integer),
            bool(model.shuffle),
            unless_auto("replay", number, highest=MOST_RATE),
            None if model.delay is None else integer("delay", model.delay, 0, _LONGEST_DELAY),
            integer("max_categories", model.max_categories, 1, features.MOST_CATEGORIES),
            _checked_loss(getattr(model, "loss", "squared"), model.update),
            model.n_jobs,
        )

    @property
    def has_link(self) -> bool:
        """Whether the network's sums are logarithms or logits."""
        return self.classifies or losses._described(self.loss)._has_log_link

    @property
    def solves(self) -> bool:
        return isinstance(self.update, RLS)

    @property
    def is_additive(self) -> bool:
        return self.hidden_layers is None and not self.solves

    @property
    def chooses_gamma(self) -> bool:
        return (self.gamma, self.kernel, self.features) == (None, None, None)

    @property
    def replay(self) -> float | None:
        if self.given_replay is not None:
            return self.given_replay
        return None if self.is_additive and self.budget is not None else 0.0

    @property
    def budgeted_hidden_layers(self) -> tuple[AnyLayer, ...] | None:
        return self.hidden_layers and tuple(
            dataclasses.replace(layer, budget=self.budget)
            if isinstance(layer, DualLayer) and layer.budget is None
            else layer
            for layer in self.hidden_layers
        )

    @property
    def last_budget(self) -> Budget | None:
        """Under a first layer that moves, merging is as accurate as projecting, and far quicker."""
        is_product = isinstance(self.kernel, kernels.Linear | kernels.Polynomial)
        if self.budget and self.budget.policy == "auto" and is_product and not self.solves:
            return dataclasses.replace(self.budget, policy="merge")
        return self.budget

    @property
    def memory(self) -> float:
        if self.forgetting is None:
            return LONGEST_MEMORY
        return 1 / max(1 - self.forgetting, 1e-18)


def _checked_loss(loss: Any, update: Any) -> Any:
    if not isinstance(loss, losses.Tweedie | losses.Quantile | losses.Huber):
        others = "losses.Tweedie(...), losses.Quantile(...) or losses.Huber(...)"
        choice("loss", loss, ["squared", "poisson", "gamma"], others)
    if loss != "squared" and (update == "rls" or isinstance(update, RLS)):
        raise ValueError(f"RLS needs squared loss, and not {loss!r}")
    return loss


def _checked_update(
    update: Any, classifies: bool, alpha: float | None, forgetting: float | None
) -> str | Momentum | RLS:
    if isinstance(update, RLS) and (alpha, forgetting) != (None, None):
        raise ValueError("updates.RLS has its own ridge and forgetting; or use update='rls'")
    if not isinstance(update, Momentum | RLS):
        choice("update", update, ["auto", *UPDATES, "rls"], "one of kerceptron.updates")
    if update == "rls":
        update = RLS(RIDGE if alpha is None else alpha, forgetting or 1.0)
    if classifies and isinstance(update, RLS):
        raise ValueError("RLS needs squared loss, so only MLKRegressor offers it")
    return "adaptive" if update == "auto" else update
