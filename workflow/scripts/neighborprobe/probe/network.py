"""A stack of independent ReLU networks, one for each run, with their gradients and Adam.

The backward pass is written out so that it can leave rows out and reuse the gradients' memory.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from neighborprobe.encoders.torch_internals import KERNEL_COLUMNS, adam_step, dense, product


class Networks:
    """One network for each generator, with layers of the given `widths`, from the inputs to the classes.

    Each layer is one tensor of shape (runs, inputs + 1, outputs), whose last row is the bias. A run's generator draws
    its initial weights, and later the order of its batches. `use_onednn` changes only the rounding and the speed.
    """

    def __init__(
        self,
        widths: Sequence[int],
        generators: Sequence[torch.Generator],
        relu_on_logits: bool,
        use_onednn: bool = True,
    ) -> None:
        self.generators, self.runs, self.relu_on_logits = generators, len(generators), relu_on_logits
        self.use_onednn = use_onednn
        self.layers = []
        for inputs, outputs in pairwise(widths):
            layer = torch.empty(self.runs, inputs + 1, outputs, device=generators[0].device)
            for weights, generator in zip(layer, generators, strict=True):
                # The default of torch.nn.Linear.
                weights.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)
            self.layers.append(layer)

    def reset_output(self, prior: Tensor) -> None:
        """Make every network answer with the class shares `prior`, whatever its input."""
        bias = prior.clamp(min=1e-12).log()
        self.layers[-1].zero_()
        # A shift changes no probability, and a ReLU on the logits passes gradient only above zero.
        self.layers[-1][:, -1] = bias - bias.min() + (1 if self.relu_on_logits else 0)

    def forward(self, inputs: Tensor, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """Return the input of every layer and then the logits, each of shape (runs, rows, width)."""
        activations = [inputs.to(dtype)]
        for layer in self.layers:
            has_relu = layer is not self.layers[-1] or self.relu_on_logits
            activations.append(dense(activations[-1], layer.to(dtype), has_relu, self.use_onednn))
        return activations

    def logits(self, inputs: Tensor) -> Tensor:
        """Return every run's logits, (runs, rows, classes), for the same inputs, (rows, width)."""
        # Blocks bound the memory.
        return torch.cat([self.forward(block.expand(self.runs, -1, -1))[-1] for block in inputs.split(512)], dim=1)


class Optimizer:
    """Adam, with a rate of its own for each layer and run."""

    def __init__(self, networks: Networks, rates: Sequence[float], betas: tuple[float, float]) -> None:
        self.networks = networks
        self.rates = rates
        self.betas = betas
        self.gradients = [torch.zeros_like(layer) for layer in networks.layers]
        self._means = [torch.zeros_like(layer) for layer in networks.layers]
        self._squares = [torch.zeros_like(layer) for layer in networks.layers]
        self._steps = torch.zeros((), device=networks.layers[0].device)

    def backward(self, activations: Sequence[Tensor], errors: Tensor) -> None:
        """Set the gradients from the loss's derivative by the logits, (runs, rows, classes)."""
        layers = self.networks.layers
        errors = errors.to(activations[0].dtype)
        if self.networks.relu_on_logits:
            errors = _through_relu(errors, activations[-1])
        for index in reversed(range(len(layers))):
            inputs, gradient = activations[index], self.gradients[index]
            is_in_place = inputs.dtype == gradient.dtype and gradient[:, :-1].is_contiguous()
            if is_in_place and errors.shape[2] >= KERNEL_COLUMNS:
                torch.bmm(inputs.mT, errors, out=gradient[:, :-1])
            else:
                gradient[:, :-1] = product(inputs.mT, errors)
            gradient[:, -1] = errors.sum(1, dtype=gradient.dtype)
            if index:
                errors = _through_relu(torch.bmm(errors, layers[index][:, :-1].to(errors.dtype).mT), inputs)

    def step(self, factors: Sequence[float]) -> None:
        """Move each run at its own multiple of the rates; a run at zero stays as it is."""
        self._steps += 1
        state = zip(self.networks.layers, self.gradients, self._means, self._squares, strict=True)
        beta1, beta2 = self.betas
        for rate, tensors in zip(self.rates, state, strict=True):
            for factor in set(factors) - {0.0}:
                runs = [run for run, own in enumerate(factors) if own == factor]
                of_runs = [[tensor[run] for run in runs] for tensor in tensors]
                adam_step(of_runs, self._steps, lr=rate * factor, beta1=beta1, beta2=beta2)


def _through_relu(errors: Tensor, outputs: Tensor) -> Tensor:
    """Pass a gradient back through a ReLU. The sign of its `outputs` is 1 where it was active, and 0 elsewhere."""
    return errors * outputs.sign()


def cross_entropy(logits: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Return each run's mean weighted loss, (runs,), and its derivative by the logits."""
    log_probabilities = logits.float().log_softmax(-1)
    losses = -(counts * log_probabilities).sum(-1).mean(-1)
    errors = log_probabilities.exp_().mul_(counts.sum(-1, keepdim=True)).sub_(counts)
    return losses, errors.div_(logits.shape[1])


def require_finite(losses: Tensor) -> None:
    if not losses.isfinite().all():
        raise FloatingPointError("A probe's training loss is not finite. Check the scale of the vectors.")
