"""The ways to learn: a stream's, and those among which short trials choose for a table."""

from typing import NamedTuple

from kerceptron._estimators.mlk.recipe import Rates
from kerceptron._estimators.mlk.settings import Settings

_LEAST_NARROWING, _MOST_NARROWING = 2.5, 64.0
_WIDE = 200  # columns


class Preset(NamedTuple):
    """A decay is over one pass, for a mean squared error of 1."""

    rates: Rates
    last_decay: float = 1.0
    first_decay: float = 0.2
    path_decay: float = 0.2
    hats: float = 1.0  # their emphasis
    resolutions: tuple[int, ...] = (6, 48)
    focus: float = 1.0  # how closely each column's emphasis follows what it is worth, from 0 to 1
    solves_path: bool = True  # whether a regressor's linear path starts at least squares
    steps: int = 250_000

    def with_rates(self, **factors: float) -> "Preset":
        """The preset with some of its rates multiplied."""
        changes = {name: factor * getattr(self.rates, name) for name, factor in factors.items()}
        return self._replace(rates=self.rates._replace(**changes))

    def with_decays(self, factor: float) -> "Preset":
        names = ("last_decay", "first_decay", "path_decay")
        decays = {name: factor * getattr(self, name) for name in names}
        return self._replace(**decays).with_rates(word_decay=factor)


# By whether the model classifies.
USUAL = {
    True: Preset(
        Rates(
            sharpness=1.25,
            terms=14,
            points=0.2,
            first=0.02,
            path_numbers=1.0,
            path_tables=0.2,
            words=2,
            word_decay=0.05,
        ),
        first_decay=0.35,
        hats=0.64,
    ),
    False: Preset(
        Rates(
            sharpness=1.2,
            terms=0.35,
            points=0.2,
            first=0.06,
            path_numbers=0.02,
            path_tables=0.01,
            words=0.2,
            word_decay=0.2,
        ),
        hats=1.2,
    ),
}


STREAM_RATES = {
    True: Rates(
        sharpness=3, terms=2, points=0.057, first=0.12, path_numbers=0.5, path_tables=0.6, words=1.2
    ),
    False: Rates(
        sharpness=3,
        terms=0.125,
        points=0.05,
        first=0.12,
        path_numbers=0.04,
        path_tables=0.03,
        first_decay=1e-5,
        words=0.1,
    ),
}
_STREAM_HATS = {True: 1.0, False: 4.0}
_STREAM_CELLS = 16  # on a stream, a second spline gains nothing
_SPARSE_PATH = {True: 5.0, False: 0.25}
_WIDE_PATH = {True: 2.0, False: 0.15}
_WIDE_STREAM = 40  # columns
USUAL_KEYS = 4  # what is assumed of a stream whose first row is empty


def stream_rates(settings: Settings, columns: int, is_sparse: bool) -> Rates:
    """The more columns, the more the linear path must carry."""
    rates = STREAM_RATES[settings.classifies]
    if is_sparse:
        return rates._replace(path_tables=_SPARSE_PATH[settings.classifies])
    if columns > _WIDE_STREAM:
        return rates._replace(path_numbers=_WIDE_PATH[settings.classifies])
    return rates


def stream_preset(settings: Settings, columns: int, inputs: int, is_sparse: bool) -> Preset:
    """Few inputs can hold fine detail. Among many, the directions that matter must be found."""
    rates, count = stream_rates(settings, columns, is_sparse), inputs or USUAL_KEYS
    excess = max(count / 30, 1)
    preset = Preset(
        rates,
        hats=_STREAM_HATS[settings.classifies],
        resolutions=(_STREAM_CELLS,) if columns <= _WIDE_STREAM else (),
        focus=0.0,
        solves_path=False,
    )
    return preset.with_rates(sharpness=max(excess**-0.7, 4 / count), first=excess**0.3)


def _additive_presets(usual: Preset, classifies: bool) -> list[Preset]:
    smooth = usual._replace(hats=usual.hats / 10)
    calm = usual.with_decays(4)
    detailed = usual.with_rates(path_tables=3, first=2)._replace(hats=3 * usual.hats)
    if classifies:
        broad = usual.with_rates(path_tables=4)._replace(focus=0.0)
        return [smooth._replace(focus=0.5), calm, detailed, broad]
    return [usual, smooth, calm, detailed.with_decays(0.2)]


def _nearly_linear(usual: Preset) -> Preset:
    """Among hundreds of columns, a kernel on a few directions mostly adds noise."""
    return usual.with_rates(terms=0.02, first=0.05, path_numbers=20)._replace(focus=0.0)


def _wordy(usual: Preset) -> Preset:
    """Where the words leave little doubt, a kernel adds noise, and decay only holds them back."""
    return (
        usual.with_decays(0.1)
        .with_rates(terms=0.05, points=0.05, words=3)
        ._replace(last_decay=usual.last_decay)
    )


def _sparse_presets(usual: Preset, classifies: bool) -> list[Preset]:
    rates = usual.rates._replace(path_tables=_SPARSE_PATH[classifies])
    usual = usual._replace(rates=rates, focus=0.0)
    return [_nearly_linear(usual).with_rates(path_tables=0.25), usual]


def presets(
    settings: Settings, width: int, is_sparse: bool, crowding: float = 0.0, has_words: bool = False
) -> list[Preset]:
    """Those worth a trial. The first serves where there is none.

    `crowding` is the sharpness at which a kernel still reaches a row's neighbours. In few columns
    it is high, and the rows can hold fine detail.
    """
    usual = USUAL[settings.classifies]
    if is_sparse:
        return _sparse_presets(usual, settings.classifies)
    if settings.is_additive:
        found = _additive_presets(usual, settings.classifies)
        found += [_nearly_linear(usual)] * (width > _WIDE) + [_wordy(usual)] * has_words
    else:  # without splines, the kernel alone must bend each column
        usual = usual.with_rates(sharpness=2 if settings.classifies else 1.25).with_decays(0.4)
        found = [usual, usual.with_decays(0.2), usual.with_decays(3)]
    narrowing = min(2 * crowding / usual.rates.sharpness, _MOST_NARROWING)
    if narrowing >= _LEAST_NARROWING and settings.chooses_gamma:
        found.append(usual.with_rates(sharpness=narrowing)._replace(focus=0.5, hats=usual.hats / 2))
    return found
