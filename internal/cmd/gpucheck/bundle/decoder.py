"""A small transformer with random weights, which decodes as a server does.

It is written out here, with a cache of fixed size and only the plainest operations, so
that capturing a step as a CUDA graph does not depend on any library's version.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import harness
import torch
from torch.nn import functional

LAYERS, WIDTH, VOCABULARY = (2, 64, 100) if harness.SHORT else (24, 1024, 32_000)
HEADS = 16
HEAD_WIDTH = WIDTH // HEADS
BATCH = 8
REPLY_STEPS = 4 if harness.SHORT else 64

# Each of these is at least one kernel, whatever else the libraries launch.
LINEAR_LAYERS = 4 * LAYERS + 1

DTYPE = torch.bfloat16


def random_weights(rows: int, columns: int) -> torch.Tensor:
    """Returns a matrix that keeps the size of its input about the same."""
    weights = torch.randn(rows, columns, device=harness.DEVICE, dtype=DTYPE)
    return weights.mul_(columns**-0.5)


def empty_cache() -> torch.Tensor:
    """Returns room for the keys or the values of one layer."""
    shape = (BATCH, HEADS, REPLY_STEPS, HEAD_WIDTH)
    return torch.zeros(shape, device=harness.DEVICE, dtype=DTYPE)


def normalize(x: torch.Tensor) -> torch.Tensor:
    """Applies layer normalization with no weights."""
    return functional.layer_norm(x, (WIDTH,))


class Layer:
    """Attention over a cache, and then a feed-forward network."""

    def __init__(self) -> None:
        self.qkv = random_weights(3 * WIDTH, WIDTH)
        self.out = random_weights(WIDTH, WIDTH)
        self.up = random_weights(4 * WIDTH, WIDTH)
        self.down = random_weights(WIDTH, 4 * WIDTH)
        self.keys = empty_cache()
        self.values = empty_cache()

    def forward(
        self, x: torch.Tensor, position: torch.Tensor, future: torch.Tensor
    ) -> torch.Tensor:
        """Takes one token of each sequence through the layer."""
        qkv = functional.linear(normalize(x), self.qkv)
        query, key, value = qkv.view(BATCH, 3, HEADS, 1, HEAD_WIDTH).unbind(1)
        self.keys.index_copy_(2, position, key)
        self.values.index_copy_(2, position, value)
        scores = (query * HEAD_WIDTH**-0.5) @ self.keys.transpose(2, 3)
        attention = scores.masked_fill(future, float("-inf")).softmax(-1)
        attended = (attention @ self.values).reshape(BATCH, WIDTH)
        x = x + functional.linear(attended, self.out)
        hidden = functional.gelu(functional.linear(normalize(x), self.up))
        return x + functional.linear(hidden, self.down)


@dataclass
class Reply:
    """What one run of the decoder gave."""

    trace_id: str
    tokens: list[list[int]]
    step_ns: list[int]


class Decoder:
    """The model and its state, which stays on the device so that a graph can update it."""

    def __init__(self) -> None:
        torch.manual_seed(1)
        self.embedding = random_weights(VOCABULARY, WIDTH)
        self.head = random_weights(VOCABULARY, WIDTH)
        self.layers = [Layer() for _ in range(LAYERS)]
        self.slots = torch.arange(REPLY_STEPS, device=harness.DEVICE)
        self.prompt = torch.arange(BATCH, device=harness.DEVICE)
        self.tokens = self.prompt.clone()
        self.position = torch.zeros(1, dtype=torch.long, device=harness.DEVICE)

    def step(self) -> None:
        """Replaces each sequence's token with the next. It never waits for the GPU."""
        x = functional.embedding(self.tokens, self.embedding)
        future = self.slots > self.position
        for layer in self.layers:
            x = layer.forward(x, self.position, future)
        self.tokens.copy_(functional.linear(normalize(x), self.head).argmax(-1))
        self.position.add_(1)

    def restart(self) -> None:
        """Goes back to the prompt. The mask hides what is left in the caches."""
        self.tokens.copy_(self.prompt)
        self.position.zero_()
        torch.cuda.synchronize()

    def capture_step(self) -> Callable[[], None]:
        """Returns a function that runs one step as a CUDA graph."""
        # cuBLAS sets itself up for a stream on first use, which must precede the capture.
        stream = torch.cuda.Stream()
        self.restart()
        with torch.cuda.stream(stream):
            self.step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self.step()
        return graph.replay

    def decode(
        self, step: Callable[[], None], steps: int, sampled: bool = True
    ) -> Reply:
        """Runs steps in one trace. At most REPLY_STEPS may follow a restart."""
        reply = Reply(harness.new_trace_id(), [], [])
        for _ in range(steps):
            name = harness.range_name("decode", reply.trace_id, sampled)
            began = time.perf_counter_ns()
            with torch.cuda.nvtx.range(name):
                step()
                reply.tokens.append(self.tokens.tolist())  # This waits for the GPU.
            reply.step_ns.append(time.perf_counter_ns() - began)
        return reply
