"""The cost of a kernel machine in its explicit form, beside its cost in its implicit form."""

from kerceptron._cost.study import CostComparison, compare_cost

__all__ = ["CostComparison", "compare_cost"]
