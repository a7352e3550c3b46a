"""A two-layer dual network on a budget learns scikit-learn's handwritten digits."""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from kerceptron import DualLayer, Network, kernels

PASSES = 10


def new_network() -> Network:
    hidden = DualLayer(64, kernels.Gaussian(0.05), activation="tanh", learning_rate=0.3, budget=256)
    last = DualLayer(10, kernels.Gaussian(0.1), activation="softmax", learning_rate=1.0, budget=256)
    return Network([hidden, last], loss="cross_entropy", dtype="float32", seed=0)


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(pixels / 16, digits, random_state=0, stratify=digits)
    Y = np.eye(10)[y]
    print(f"Handwritten digits: {len(X):,} rows to learn, {len(X_test):,} to test, 64 pixels each.")
    print("The first run compiles the core, which takes a while.\n", flush=True)
    new_network().learn(X[:1], Y[:1])

    network, rng = new_network(), np.random.default_rng(0)
    print("pass  test accuracy  rows per second  support sizes")
    for number in range(1, PASSES + 1):
        order = rng.permutation(len(X))
        rows, targets = X[order], Y[order]
        began = time.perf_counter()
        network.learn(rows, targets)
        speed = len(X) / (time.perf_counter() - began)
        accuracy = np.mean(network.predict(X_test).argmax(axis=1) == y_test)
        print(f"{number:4}  {accuracy:13.1%}  {speed:15,.0f}  {network.support_sizes}")


if __name__ == "__main__":
    main()
