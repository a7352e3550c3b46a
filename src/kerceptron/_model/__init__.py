"""A learner for tables and streams, built on a network: `Model`, and a file for each part."""

from kerceptron._model.model import Backtest, Lesson, Model

__all__ = ["Backtest", "Lesson", "Model"]
