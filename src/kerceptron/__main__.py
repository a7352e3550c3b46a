"""`python -m kerceptron` is the `kerceptron` command."""

import sys

from kerceptron._cli import main

if __name__ == "__main__":
    sys.exit(main())
