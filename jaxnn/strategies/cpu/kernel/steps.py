"""The kernel's body: consecutive training steps of each member in turn."""

from itertools import pairwise

from jaxnn.strategies.cpu.kernel.builder import Builder, Index
from jaxnn.strategies.cpu.kernel.cost import differentiate_cost
from jaxnn.strategies.cpu.kernel.embedding import EmbeddingLayer
from jaxnn.strategies.cpu.kernel.layers import DenseLayer
from jaxnn.strategies.cpu.kernel.parameters import advance_scalars, copy_parameters, reserve_parameters
from jaxnn.strategies.cpu.kernel.program import KernelInputs, KernelState, Program
from jaxnn.strategies.cpu.kernel.rows import Prefetcher, gather_rows, order_columns
from jaxnn.strategies.cpu.kernel.sparse import list_nonzero_terms


def emit_steps(builder: Builder, program: Program, state: KernelState, inputs: KernelInputs) -> None:
    """Emit the kernel's body."""
    net = reserve_parameters(builder, program)
    layers = [DenseLayer(weights, bias, program.batch_size) for weights, bias in net.layers]
    first, last = layers[0], layers[-1]
    embedding = program.embedding and EmbeddingLayer(
        program, program.embedding, net.embedding, inputs.columns
    )

    def propagate_forward(member: Index, step: Index) -> None:
        gather_rows(program, inputs.x, inputs.indices.select(step), (embedding or first).inputs)
        if embedding:
            with builder.run_once():
                embedding.propagate_forward(first.inputs)
        if program.has_sparse_products:
            first.term_lists = list_nonzero_terms(first.inputs, program.batch_size, program.input_size)
        else:
            first.columns = order_columns(program, first.inputs)
        for index, (layer, following) in enumerate(pairwise(layers)):
            layer.propagate_forward(program.activations[index], following.inputs)
            if inputs.dropout:
                layer.apply_dropout(inputs.dropout[index].select(member, step), following.inputs)
        last.propagate_forward()

    def propagate_backward(step: Index) -> None:
        for layer, previous in pairwise(reversed(layers)):
            layer.propagate_backward(previous.delta, has_slopes=True)
            layer.update_parameters(program.omits_zero_updates, None)
        if embedding:
            first.propagate_backward(embedding.gradient, has_slopes=False)
            with builder.run_once():
                embedding.propagate_backward()
        prefetcher = Prefetcher(program, inputs, step, first.columns)
        prefetcher.prefetch_pages()
        first.update_parameters(program.omits_zero_updates, prefetcher.prefetch_lines)
        builder.wait_for_tasks()

    for member in builder.iterate(0, program.member_count):
        copy_parameters(net, state, member, is_loading=True)
        for step in builder.iterate(0, program.step_count):
            has_rows = builder.apply("icmp ne {T} {0}, 0", inputs.sizes.load(step), element="i1")
            with builder.branch_if(has_rows):
                propagate_forward(member, step)
                with builder.run_once():
                    differentiate_cost(program, last.delta, inputs, step, state.metrics.select(step, member))
                    advance_scalars(net, program, state, inputs, member, step)
                propagate_backward(step)
        copy_parameters(net, state, member, is_loading=False)
