"""The cost in the kernel, with a row in each lane, so that no sum over the outputs crosses lanes."""

from jaxnn.strategies.cpu.kernel.builder import Buffer, Index, format_type
from jaxnn.strategies.cpu.kernel.expressions import emit_expressions
from jaxnn.strategies.cpu.kernel.products import transpose_vectors
from jaxnn.strategies.cpu.kernel.program import KernelInputs, Program


def differentiate_cost(
    program: Program, z: Buffer, inputs: KernelInputs, step: Index, metrics: Buffer
) -> None:
    """Replace the logits `z` by their gradient, and write the metrics."""
    builder, formula, output_size = z.builder, program.cost, program.sizes[-1]
    width, zero = builder.width, builder.fill_vector(0)
    totals = builder.allocate(2, width)
    for index in range(2):
        totals.store(zero, index)
    for row in builder.iterate(0, program.batch_size, width):
        logits = [
            vector
            for column in range(0, output_size, width)
            for vector in transpose_vectors(
                builder, [z.shift(row).load_vector(index, column) for index in range(width)]
            )
        ]
        targets = [
            inputs.targets.load_vector(step, index, row) for index in range(len(formula.inputs) - output_size)
        ]
        values = dict(zip(formula.inputs, logits[:output_size] + targets, strict=True))
        cost, accuracy, *gradients = emit_expressions(builder, formula.outputs, values)
        shares = builder.multiply(
            inputs.weights.load_vector(step, row), builder.fill_vector(1 / program.batch_size)
        )
        for index, metric in enumerate((cost, accuracy)):
            totals.add_product(metric, shares, index)
        gradients = [builder.multiply(gradient, shares) for gradient in gradients] + [zero] * width
        for column in range(0, output_size, width):
            for index, vector in enumerate(transpose_vectors(builder, gradients[column : column + width])):
                z.shift(row).store(vector, index, column)
    for index in range(2):
        operands = (
            f"{builder.element} 0.0, {format_type(builder.element, width)} {totals.load_vector(index).text}"
        )
        metrics.store(
            builder.emit(
                f"call reassoc {builder.element} @llvm.vector.reduce.fadd({operands})", builder.element
            ),
            index,
        )
