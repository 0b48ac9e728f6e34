"""A network is a value: layers of weights, and the activation of each."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxnn.core import validation
from jaxnn.core.activations import Activation, get_activation_function, get_activation_name
from jaxnn.core.embedding import Embedding, check_embedding, embed_inputs
from jaxnn.core.initializers import INITIALIZER_NAMES, Initializer, sample_parameters


class Layer(NamedTuple):
    """A fully connected layer.

    Attributes:
        weights: One row for each neuron.
        bias: One value for each neuron.
    """

    weights: Float[Array, "outputs inputs"]
    bias: Float[Array, " outputs"]

    def transform(self, a: Array) -> Array:
        """Apply the layer's affine map.

        Args:
            a: The previous layer's activations.

        Returns:
            The pre-activations z = W a + b.
        """
        z = jnp.inner(a, self.weights)
        return z + jnp.broadcast_to(self.bias, z.shape)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Network:
    """A multilayer network, as a pytree.

    Attributes:
        layers: The weights and biases.
        activations: A name or a function for each layer; static under `jit`.
        embedding: A learned transformation of the inputs before the first layer, or None.
    """

    layers: tuple[Layer, ...]
    activations: tuple[Activation, ...] = field(metadata={"static": True})
    embedding: Embedding | None = None

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        """The number of inputs of the first layer, then of neurons in each layer."""
        return (self.layers[0].weights.shape[-1], *(layer.weights.shape[-2] for layer in self.layers))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then of neurons in each layer."""
        return (self.embedding.input_size, *self.layer_sizes[1:]) if self.embedding else self.layer_sizes

    @property
    def input_size(self) -> int:
        """The number of inputs."""
        return self.sizes[0]

    @property
    def output_size(self) -> int:
        """The number of outputs."""
        return self.sizes[-1]

    @property
    def output_activation(self) -> Activation:
        """The last layer's activation."""
        return self.activations[-1]

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the parameters."""
        return self.layers[0].weights.dtype

    def __repr__(self) -> str:
        names = ", ".join(getattr(each, "__name__", str(each)) for each in self.activations)
        has_matrices = all(np.ndim(layer.weights) >= 2 for layer in self.layers)  # not after every `tree.map`
        shape = "-".join(map(str, self.sizes)) if has_matrices else self.layers
        return f"Network({shape}; {'embedding, ' if self.embedding else ''}{names})"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Committee:
    """An ensemble whose output is the mean of its networks' outputs.

    Attributes:
        networks: Networks with the same inputs and outputs, and any hidden sizes.
    """

    networks: tuple[Network, ...]

    @property
    def input_size(self) -> int:
        """The number of inputs."""
        return self.networks[0].input_size

    @property
    def output_size(self) -> int:
        """The number of outputs."""
        return self.networks[0].output_size

    @property
    def output_activation(self) -> Activation:
        """The last layer's activation."""
        return self.networks[0].output_activation

    def __repr__(self) -> str:
        counts = Counter(map(repr, self.networks))
        return f"Committee({', '.join(f'{count} × {name}' for name, count in counts.items())})"


def init(
    key: Array,
    sizes: Sequence[int],
    *,
    activation: Activation = "sigmoid",
    output: Activation = "sigmoid",
    weights: Initializer = "scaled",
    init_scale: ArrayLike | None = None,
    embedding: Embedding | None = None,
) -> Network:
    """Create a network with random parameters.

    Args:
        key: A random key.
        sizes: The number of inputs, then of neurons in each layer.
        activation: The hidden layers' activation: a name or a function.
        output: The last layer's activation.
        weights: "scaled" for N(0, 1/fan_in) with zero biases, "zero_output" for the same with a last layer of
            zeros, "normal" for N(0, 1) weights and biases, or a `jax.nn.initializers` function, with zero biases.
        init_scale: A factor on all initial weights and biases.
        embedding: The result of `create_embedding` on the training inputs.

    Returns:
        The network.

    Raises:
        InputError: If a size, name or scale is invalid.
    """
    sizes = validation.validate_sizes(sizes)
    activations = (get_activation_name(activation),) * (len(sizes) - 2) + (get_activation_name(output),)
    validation.check_choice("weights", weights, INITIALIZER_NAMES)
    validation.check_output_layer(activations[-1], sizes[-1])
    validation.check_nonnegative("init_scale", 1 if init_scale is None else init_scale)
    check_embedding(embedding, sizes[0])
    layer_sizes = (embedding.output_size, *sizes[1:]) if embedding else sizes
    parameters = sample_parameters(validation.validate_key(key), layer_sizes, weights, init_scale)
    return Network(tuple(map(Layer._make, parameters)), activations, jax.tree.map(jnp.asarray, embedding))


def compute_logits(net: Network, x: ArrayLike) -> Float[Array, "*rows outputs"]:
    """Compute the last layer's pre-activations: a fold of z′ = W σ(z) + b over the layers."""
    x = jnp.asarray(x, jnp.result_type(net.dtype, 1.0))
    validation.check_input_size(x, net.input_size)

    def apply_layer(z: Array, pair: tuple[Activation, Layer]) -> Array:
        activation, layer = pair
        return layer.transform(get_activation_function(activation)(z))

    first, *rest = net.layers
    z = first.transform(embed_inputs(net.embedding, x) if net.embedding else x)
    return reduce(apply_layer, zip(net.activations[:-1], rest, strict=True), z)


def apply(net: Network | Committee, x: ArrayLike) -> Float[Array, "*rows outputs"]:
    """Run the forward pass: a′ = σ(W a + b), layer after layer.

    Args:
        net: A network or a committee.
        x: One example, or rows of examples.

    Returns:
        The outputs for each example.

    Raises:
        InputError: If the last axis of `x` differs from the network's input size.
    """
    if isinstance(net, Committee):
        return jnp.stack([apply(member, x) for member in net.networks]).mean(axis=0)
    # An accelerator's default rounding could push a threshold unit across its boundary.
    is_exact = jax.default_backend() != "cpu" and not {"sign", "step"}.isdisjoint(net.activations)
    with jax.default_matmul_precision("highest") if is_exact else nullcontext():
        return get_activation_function(net.output_activation)(compute_logits(net, x))
