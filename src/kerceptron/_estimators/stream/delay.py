"""Labels that come late, in a backtest."""

from kerceptron._description import integer


class Delay:
    """Each label comes `rows` rows late. One object can serve the batches of a long file.

    While `more` is true, a call answers all of its rows, and leaves the last `waiting` of them
    unlearned. The next call must begin with those.
    """

    def __init__(self, rows: int) -> None:
        self.rows = integer("delay", rows, 0)
        self.more = False
        self.waiting = 0
