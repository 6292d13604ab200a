"""JAX and PyTorch behind the few names that workloads.py uses, each in its idiomatic fast form.

Each imports its library only when it is chosen, so a run needs and loads only that one.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from interface import Array, Arrays, Framework, Tensor, Tensors, Workload

# Parameters, and the optimiser's moments.
State = tuple[Tensors, object]
# From parameters and inputs to a loss and its gradients.
ValueAndGrad = Callable[[Tensors, Tensors], tuple[Tensor, Tensors]]


def clipped(F: Framework, of_example: ValueAndGrad, clip: float) -> ValueAndGrad:
    """The mean over examples of the loss, and of the gradient clipped to the norm `clip`."""

    def of_batch(params: Tensors, inputs: Tensors) -> tuple[Tensor, Tensors]:
        def one(example: Tensors) -> tuple[Tensor, Tensors]:
            loss, grads = of_example(params, example)
            norm: Tensor = sum((g * g).sum() for g in grads.values()) ** 0.5
            scale = clip / norm.clip(min=clip)
            return loss, {name: g * scale for name, g in grads.items()}

        losses, grads = F.vmap(one)(inputs)
        return losses.mean(), {name: g.mean(0) for name, g in grads.items()}

    return of_batch


class Jax:
    """`jax.jit` over the whole step, with donated buffers and `lax.scan`."""

    def __init__(self, device: str) -> None:
        # Otherwise each process takes three quarters of a GPU's memory.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax
        import jax.numpy as jnp

        jax.config.update("jax_platforms", device)
        # On a GPU the default is TF32.
        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax, self.jnp, self.version = jax, jnp, jax.__version__
        self.tanh, self.exp, self.log, self.stack = jnp.tanh, jnp.exp, jnp.log, jnp.stack
        self.relu, self.sigmoid, self.gelu = jax.nn.relu, jax.nn.sigmoid, jax.nn.gelu
        self.scan, self.grad, self.vmap = jax.lax.scan, jax.grad, jax.vmap
        self.segment_sum = jax.ops.segment_sum

    def zeros(self, *shape: int) -> Tensor:
        return self.jnp.zeros(shape, self.jnp.float32)

    def chunk(self, x: Tensor, parts: int) -> list[Tensor]:
        return list(self.jnp.split(x, parts, axis=-1))

    def embed(self, table: Tensor, ids: Tensor, sparse: bool = False) -> Tensor:
        return table[ids]

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        import optax

        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self.jax.nn.standardize(x, axis=-1, epsilon=1e-5) * weight + bias

    def batch_norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        x = self.jax.nn.standardize(x, axis=(0, 2, 3), epsilon=1e-5)
        return x * weight[:, None, None] + bias[:, None, None]

    def causal_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return self.jax.nn.dot_product_attention(q, k, v, is_causal=True)

    def conv_same(self, x: Tensor, weight: Tensor) -> Tensor:
        return self.jax.lax.conv(x, weight, (1, 1), "SAME")

    def max_pool(self, x: Tensor) -> Tensor:
        lax, window = self.jax.lax, (1, 1, 2, 2)
        return lax.reduce_window(x, -np.inf, lax.max, window, window, "VALID")

    def load(self, work: Workload) -> tuple[Tensors, Tensors]:
        wide = any(a.dtype == np.float64 for a in work.params.values())
        self.jax.config.update("jax_enable_x64", wide)
        params, inputs = self.jax.tree.map(self.jnp.array, (work.params, work.inputs))
        return params, inputs

    def value_and_grad(self, work: Workload) -> ValueAndGrad:
        plain: ValueAndGrad = self.jax.value_and_grad(work.loss)
        return plain if work.clip is None else clipped(self, plain, work.clip)

    def reference(self, work: Workload) -> tuple[Array, Arrays]:
        loss, grads = self.jax.jit(self.value_and_grad(work))(*self.load(work))
        return np.asarray(loss), {name: np.asarray(g) for name, g in grads.items()}

    def jitted(self, work: Workload) -> tuple[Any, Any, Tensors]:
        """A step and its arguments. With an optimiser it returns the next state and the loss."""
        import optax

        jax, (params, inputs) = self.jax, self.load(work)
        value_and_grad = self.value_and_grad(work)
        if work.optimizer is None:
            return jax.jit(value_and_grad), params, inputs
        optimizer = optax.adam(1e-3) if work.optimizer == "adam" else optax.sgd(1e-2)

        def update(state: State, inputs: Tensors) -> tuple[State, Tensor]:
            loss, grads = value_and_grad(state[0], inputs)
            updates, moments = optimizer.update(grads, state[1])
            return (optax.apply_updates(state[0], updates), moments), loss

        return jax.jit(update, donate_argnums=0), (params, optimizer.init(params)), inputs

    def temporary_bytes(self, work: Workload) -> int:
        step, state, inputs = self.jitted(work)
        return int(step.lower(state, inputs).compile().memory_analysis().temp_size_in_bytes)

    def stepper(self, work: Workload) -> Callable[[], float]:
        compiled, state, inputs = self.jitted(work)
        if work.optimizer is None:
            return lambda: float(compiled(state, inputs)[0].item())

        def step() -> float:
            nonlocal state
            state, loss = compiled(state, inputs)
            return float(loss.item())

        return step


class Torch:
    """Eager PyTorch with its fused layers and fused Adam; optionally `torch.compile`."""

    def __init__(self, device: str, compiled: bool = False) -> None:
        import torch

        # cuDNN's convolutions and LSTMs use TF32 by default, unlike matrix products.
        torch.backends.cudnn.allow_tf32 = False
        nn = torch.nn.functional
        self.torch, self.nn, self.version = torch, nn, torch.__version__
        self.device, self.compiled = device, compiled
        self.tanh, self.exp, self.log, self.stack = torch.tanh, torch.exp, torch.log, torch.stack
        self.relu, self.sigmoid, self.cross_entropy = nn.relu, torch.sigmoid, nn.cross_entropy
        self.grad, self.vmap = torch.func.grad, torch.func.vmap

    def zeros(self, *shape: int) -> Tensor:
        return self.torch.zeros(shape, device=self.device)

    def chunk(self, x: Tensor, parts: int) -> list[Tensor]:
        return list(x.chunk(parts, dim=-1))

    def gelu(self, x: Tensor) -> Tensor:
        return self.nn.gelu(x, approximate="tanh")

    def scan[C](
        self, step: Callable[[C, Tensor], tuple[C, Tensor]], carry: C, xs: Tensor
    ) -> tuple[C, Tensor]:
        ys = []
        for x in xs.unbind():
            carry, y = step(carry, x)
            ys.append(y)
        return carry, self.torch.stack(ys)

    def fused_lstm(
        self, xs: Tensor, start: tuple[Tensor, Tensor], w_in: Tensor, w_rec: Tensor, bias: Tensor
    ) -> Tensor:
        """The kernel behind `nn.LSTM`: one layer, training mode, time first."""
        weights = [w_in.T.contiguous(), w_rec.T.contiguous(), bias, self.torch.zeros_like(bias)]
        state = [s[None] for s in start]
        return self.torch.lstm(xs, state, weights, True, 1, 0.0, True, False, False)[0]

    def embed(self, table: Tensor, ids: Tensor, sparse: bool = False) -> Tensor:
        return self.nn.embedding(ids, table, sparse=sparse)

    def segment_sum(self, x: Tensor, ids: Tensor, segments: int) -> Tensor:
        return x.new_zeros(segments, x.shape[1]).index_add(0, ids, x)

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self.nn.layer_norm(x, weight.shape, weight, bias)

    def batch_norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self.nn.batch_norm(x, None, None, weight, bias, training=True)

    def causal_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        heads_first = (t.transpose(1, 2) for t in (q, k, v))
        return self.nn.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)

    def conv_same(self, x: Tensor, weight: Tensor) -> Tensor:
        weight = weight.to(memory_format=self.torch.channels_last)
        return self.nn.conv2d(x, weight, padding=1)

    def max_pool(self, x: Tensor) -> Tensor:
        return self.nn.max_pool2d(x, 2)

    def load(self, work: Workload) -> tuple[Tensors, Tensors]:
        def tensors(arrays: Arrays, learn: bool) -> Tensors:
            place = {"device": self.device, "requires_grad": learn}
            return {name: self.torch.tensor(a, **place) for name, a in arrays.items()}

        return tensors(work.params, work.clip is None), tensors(work.inputs, False)

    @property
    def mode(self) -> str:
        """That of `torch.compile`, which on a GPU replays CUDA graphs as Tracewright does."""
        return "reduce-overhead" if str(self.device) == "cuda" else "default"

    def per_example(self, work: Workload, clip: float) -> ValueAndGrad:
        def of_example(params: Tensors, example: Tensors) -> tuple[Tensor, Tensors]:
            grads, loss = self.torch.func.grad_and_value(work.loss)(params, example)
            return loss, grads

        of_batch = clipped(self, of_example, clip)
        return self.torch.compile(of_batch, mode=self.mode) if self.compiled else of_batch

    def reference(self, work: Workload) -> tuple[Array, Arrays]:
        params, inputs = self.load(work)
        if work.clip is None:
            loss = work.loss(params, inputs)
            grads = self.torch.autograd.grad(loss, list(params.values()), materialize_grads=True)
        else:
            loss, named = self.per_example(work, work.clip)(params, inputs)
            grads = tuple(named[name] for name in params)
        arrays = [g.to_dense().cpu().numpy() for g in grads]
        return loss.detach().cpu().numpy(), dict(zip(params, arrays, strict=True))

    def stepper(self, work: Workload) -> Callable[[], float]:
        torch, (params, inputs) = self.torch, self.load(work)
        if work.clip is not None:
            value_and_grad = self.per_example(work, work.clip)
            return lambda: float(value_and_grad(params, inputs)[0].item())
        leaves = list(params.values())
        loss_of = torch.compile(work.loss, mode=self.mode) if self.compiled else work.loss
        if work.optimizer == "adam":
            optimizer = torch.optim.Adam(leaves, 1e-3, fused=True)
        else:
            optimizer = torch.optim.SGD(leaves, 1e-2)

        def step() -> float:
            optimizer.zero_grad()
            loss = loss_of(params, inputs)
            loss.backward()
            if work.optimizer:
                optimizer.step()
            return float(loss.item())

        return step


FRAMEWORKS: dict[str, Callable[[str], Framework]] = {
    "jax": Jax,
    "torch": Torch,
    "torch-compile": partial(Torch, compiled=True),
}
