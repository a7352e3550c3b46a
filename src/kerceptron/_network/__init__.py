"""`Network` for users, and the `Engine` behind it for the rest of the library."""

from kerceptron._network.engine import Engine
from kerceptron._network.network import Network

__all__ = ["Engine", "Network"]
