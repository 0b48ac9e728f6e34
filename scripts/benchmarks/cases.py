"""The work that is timed on each device, and the implementations that do it."""

from typing import NamedTuple

JAXNN, BFLOAT16, NUMPY, JAX = "jaxnn", "jaxnn, bfloat16", "NumPy", "Plain JAX"
TORCH, SCIKIT_LEARN = "PyTorch", "scikit-learn"


class Case(NamedTuple):
    """Training of `member_count` networks on the first `row_count` MNIST rows, shuffled in every epoch.

    "sgd" has sigmoid outputs and the quadratic cost, "adam" has softmax outputs and cross-entropy, and
    "perceptron" is the perceptron rule on unshuffled rows. If `is_centered`, the mean input is subtracted, which
    leaves no zeros.
    """

    member_count: int
    sizes: tuple[int, ...]
    batch_size: int
    peers: tuple[str, ...]
    optimizer: str = "sgd"
    activation: str = "sigmoid"
    learning_rate: float = 3.0
    epoch_count: int = 3
    row_count: int = 60_000
    is_centered: bool = False

    def describe(self) -> str:
        """Return the case's label in the tables."""
        optimizer, sizes = "Adam" if self.optimizer == "adam" else "SGD", "-".join(map(str, self.sizes))
        work = f"{self.member_count:,} × {sizes}, {optimizer}, batch {self.batch_size}"
        if self.optimizer == "perceptron":
            work = f"Perceptron, {self.sizes[-1]} classes"
        return f"{work}, no zeros" if self.is_centered else work


ADAM = {"optimizer": "adam", "activation": "relu", "learning_rate": 3e-3}
RELU = {"activation": "relu", "learning_rate": 0.5}
SHORT = {"epoch_count": 1, "row_count": 30_000}
CPU_PEERS, BATCHED_PEERS = (NUMPY, JAX), (JAX, TORCH)
ALL_PEERS = (NUMPY, JAX, TORCH, SCIKIT_LEARN)
PERCEPTRON = Case(1, (784, 10), 1, (SCIKIT_LEARN,), "perceptron", epoch_count=5)

# No threshold or kernel was chosen on a case whose name starts with "untuned". Keep it so.
CPU_CASES = {
    "small": Case(1, (784, 30, 10), 10, ALL_PEERS, epoch_count=2),
    "medium": Case(1, (784, 100, 10), 10, (*CPU_PEERS, TORCH), epoch_count=2),
    "large": Case(1, (784, 512, 512, 10), 128, (*CPU_PEERS, TORCH, BFLOAT16), **RELU, epoch_count=1),
    "batch-1": Case(1, (784, 30, 10), 1, CPU_PEERS, learning_rate=0.3, **SHORT),
    "batch-32": Case(1, (196, 64, 10), 32, CPU_PEERS, epoch_count=10),
    "batch-100": Case(1, (784, 64, 10), 100, CPU_PEERS),
    "deep": Case(1, (400, 64, 32, 10), 8, CPU_PEERS),
    "narrow": Case(1, (16, 64, 10), 32, CPU_PEERS, epoch_count=10),
    "sweep": Case(64, (784, 30, 10), 10, BATCHED_PEERS, **SHORT),
    "sweep-wide": Case(16, (784, 100, 10), 16, BATCHED_PEERS, **SHORT),
    "sweep-deep": Case(40, (400, 20, 20, 10), 8, BATCHED_PEERS, **SHORT),
    "sweep-few": Case(3, (784, 128, 10), 100, BATCHED_PEERS, **RELU, epoch_count=2),
    "sweep-narrow": Case(128, (16, 32, 10), 32, BATCHED_PEERS, epoch_count=2),
    "adam-deep": Case(16, (32, 128, 128, 10), 128, BATCHED_PEERS, **ADAM, epoch_count=1),
    "adam-wide": Case(12, (784, 64, 10), 64, BATCHED_PEERS, **ADAM, epoch_count=1),
    "adam-tiny": Case(2048, (7, 16, 10), 32, BATCHED_PEERS, **ADAM, epoch_count=5, row_count=384),
    "adam-narrow": Case(128, (784, 4, 10), 32, BATCHED_PEERS, "adam", learning_rate=0.01, **SHORT),
    "dense": Case(1, (784, 30, 10), 10, CPU_PEERS, epoch_count=2, is_centered=True),
    "dense-medium": Case(1, (784, 100, 10), 10, CPU_PEERS, epoch_count=2, is_centered=True),
    "dense-sweep": Case(64, (784, 30, 10), 10, (TORCH,), **SHORT, is_centered=True),
    "dense-adam": Case(12, (784, 64, 10), 64, BATCHED_PEERS, **ADAM, **SHORT, is_centered=True),
    "perceptron": PERCEPTRON,
    "dense-perceptron": PERCEPTRON._replace(is_centered=True),
    "untuned": Case(1, (300, 48, 24, 10), 12, CPU_PEERS),
    "untuned-adam": Case(1, (50, 96, 10), 48, BATCHED_PEERS, **ADAM),
    "untuned-sweep": Case(24, (100, 40, 10), 24, BATCHED_PEERS, epoch_count=1),
    "untuned-adam-sweep": Case(40, (120, 24, 10), 20, BATCHED_PEERS, **ADAM, **SHORT),
}
GPU_CASES = {
    "small": Case(1, (784, 30, 10), 10, BATCHED_PEERS),
    "medium": Case(1, (784, 100, 10), 10, BATCHED_PEERS),
    "large": Case(1, (784, 512, 512, 10), 128, BATCHED_PEERS, **RELU, epoch_count=10),
    "sweep": Case(64, (784, 30, 10), 10, BATCHED_PEERS),
    "sweep-many": Case(1024, (784, 30, 10), 10, BATCHED_PEERS, epoch_count=2),
    "sweep-wide": Case(256, (784, 100, 10), 16, BATCHED_PEERS, epoch_count=2),
    "sweep-narrow": Case(4096, (16, 32, 10), 32, BATCHED_PEERS),
    "sweep-batch-100": Case(64, (784, 128, 10), 100, BATCHED_PEERS, **RELU, epoch_count=5),
    "adam": Case(1, (784, 30, 10), 32, BATCHED_PEERS, **ADAM),
    "adam-deep": Case(16, (32, 128, 128, 10), 128, BATCHED_PEERS, **ADAM, epoch_count=5),
    "adam-wide": Case(12, (784, 64, 10), 64, BATCHED_PEERS, **ADAM, epoch_count=5),
    "adam-tiny": Case(2048, (7, 16, 10), 32, BATCHED_PEERS, **ADAM),
    "perceptron": PERCEPTRON,
    "untuned": Case(1, (300, 48, 24, 10), 12, BATCHED_PEERS),
    "untuned-adam": Case(1, (50, 96, 10), 24, BATCHED_PEERS, **ADAM),
    "untuned-sweep": Case(200, (100, 40, 10), 24, BATCHED_PEERS),
    "untuned-adam-sweep": Case(40, (120, 24, 10), 20, BATCHED_PEERS, **ADAM),
}
CASES = {"cpu": CPU_CASES, "gpu": GPU_CASES}
