"""Eager PyTorch, with fused products and, unless a function says so, no autograd."""

import numpy as np
import torch

from bench.timing import Work
from bench.workloads import RATE, Steps
from kerceptron import Weights

torch.set_num_threads(1)


def learning(steps: Steps) -> Work:
    gamma, X, Y = steps.gamma, torch.from_numpy(steps.X), torch.from_numpy(steps.Y)
    layers = [
        (torch.tensor(Z), torch.tensor(A), torch.tensor(np.sum(Z * Z, axis=1)))
        for Z, A in zip(steps.points, steps.coefficients, strict=True)
    ]

    @torch.inference_mode()
    def learn() -> np.ndarray:
        out = []
        for t, (x, target) in enumerate(zip(X, Y, strict=True)):
            kept = []
            for Z, A, norms in layers:
                if kept:
                    x = x.tanh_()
                norm = x.dot(x)
                row = (norms + norm).addmv_(Z, x, beta=-gamma, alpha=2 * gamma).exp_()
                kept.append((x, norm, row))
                x = row @ A
            out.append(x)
            step = (target - x).mul_(2 * RATE)
            for Z, A, norms in reversed(layers):
                x, norm, row = kept.pop()
                own_step, slot = step, t % len(Z)
                if kept:
                    row *= A.mv(step)
                    step = (x * row.sum()).addmv_(Z.T, row, beta=-2 * gamma, alpha=2 * gamma)
                    step.addcmul_(step, x * x, value=-1)
                Z[slot], A[slot], norms[slot] = x, own_step, norm
        return torch.stack(out).numpy()

    return learn


def predicting(steps: Steps, block: int) -> Work:
    """One layer, in blocks of rows whose Gram matrix stays in the cache."""
    X, Z, A = map(torch.from_numpy, (steps.X, *steps.points, *steps.coefficients))
    scaled, offsets = (2 * steps.gamma * Z.T).contiguous(), -steps.gamma * (Z * Z).sum(dim=1)

    @torch.inference_mode()
    def predict() -> np.ndarray:
        out = torch.empty(len(X), A.shape[1], dtype=X.dtype)
        for rows, results in zip(X.split(block), out.split(block), strict=True):
            norms = torch.linalg.vector_norm(rows, dim=1, keepdim=True).square_()
            gram = torch.addmm(offsets, rows, scaled).sub_(norms, alpha=steps.gamma).exp_()
            torch.mm(gram, A, out=results)
        return out.numpy()

    return predict


def mlp_learning(
    X: np.ndarray, Y: np.ndarray, start: list[Weights], rate: float, batch: int, *, autograd: bool
) -> Work:
    """SGD on a ReLU layer and a softmax. The answer is the hidden layer's matrix."""
    rows, targets = torch.from_numpy(X), torch.from_numpy(Y)
    W, b, V, c = parameters = [
        torch.tensor(array, dtype=rows.dtype, requires_grad=autograd)
        for layer in start
        for array in (layer.matrix, layer.bias)
    ]
    labels = targets.argmax(dim=1)

    def with_autograd() -> np.ndarray:
        for x, label in zip(rows.split(batch), labels.split(batch), strict=True):
            sums = torch.addmm(c, torch.addmm(b, x, W).relu_(), V)
            loss = torch.nn.functional.cross_entropy(sums, label)
            gradients = torch.autograd.grad(loss, parameters)
            with torch.no_grad():  # torch.optim.SGD does the same, more slowly
                torch._foreach_add_(parameters, gradients, alpha=-rate)
        return W.detach().numpy()

    @torch.inference_mode()
    def by_hand() -> np.ndarray:
        step, ones = -rate / batch, torch.ones(batch, dtype=rows.dtype)
        for x, target in zip(rows.split(batch), targets.split(batch), strict=True):
            hidden = torch.addmm(b, x, W).relu_()
            error = torch.addmm(c, hidden, V).softmax(dim=1).sub_(target)
            hidden_error = error.mm(V.T).mul_(hidden.sign())
            V.addmm_(hidden.T, error, alpha=step)
            c.addmv_(error.T, ones, alpha=step)
            W.addmm_(x.T, hidden_error, alpha=step)
            b.addmv_(hidden_error.T, ones, alpha=step)
        return W.numpy()

    return with_autograd if autograd else by_hand
