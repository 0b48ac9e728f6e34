"""Figures of an `Evaluation`: the confusion matrix and the largest errors."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxnn._utils.formatting import format_count
from jaxnn.data.dataset import Dataset
from jaxnn.data.encoding.targets import LabelEncoder
from jaxnn.errors import InputError
from jaxnn.models.evaluation import Evaluation
from jaxnn.plots import style

MAX_CONFUSION_CLASSES = 26
MAX_SCATTER_POINTS = 5000
GALLERY_COLUMN_COUNT = 8


def evaluation_figures(evaluation: Evaluation) -> dict[str, Figure]:
    """Plot the worst mistakes and, for a classifier, the confusion matrix.

    Args:
        evaluation: The result of `jaxnn.evaluate`.

    Returns:
        Figures by file stem.
    """
    figures = {} if evaluation.confusion is None else {"confusion_matrix": confusion_matrix(evaluation)}
    return figures | {"worst_mistakes": worst_mistakes(evaluation)}


def confusion_matrix(evaluation: Evaluation) -> Figure:
    """Plot example counts by true and predicted class, for at most the 26 most confused classes.

    Args:
        evaluation: The result of `jaxnn.evaluate`.

    Returns:
        The figure.

    Raises:
        InputError: `evaluation` is of a regression model.
    """
    if (counts := evaluation.confusion) is None:
        raise InputError("Only a classifier has a confusion matrix. For regression, use worst_mistakes.")
    total_count, correct_count, class_sizes = counts.sum(), np.trace(counts), counts.sum(axis=1)
    subtitle = f"{correct_count:,} of {total_count:,} correct ({correct_count / total_count:.1%})"
    indices = np.arange(len(counts))
    if len(counts) > MAX_CONFUSION_CLASSES:
        errors = counts - np.diag(np.diag(counts))
        order = np.argsort(-np.maximum(errors.max(0), errors.max(1)), kind="stable")
        indices = np.sort(order[:MAX_CONFUSION_CLASSES])
        subtitle += f"; the {len(indices)} most confused of {len(counts):,} classes"
    counts = counts[np.ix_(indices, indices)]
    names = [style.escape_text(evaluation.labels[index]) for index in indices]
    name_length = max(map(len, names))
    cell_inches = max(0.36, 0.09 * len(f"{counts.max():,}") + 0.1, 3.6 / len(names))
    side_inches = cell_inches * len(names) + 0.075 * name_length
    figure = style.create_figure("Confusion matrix", side_inches + 1.4, side_inches + 1.6)
    axes = style.style_axes(figure.subplots(), "Predicted class", "True class", subtitle, grid=False)

    diagonal_mask = np.eye(len(names), dtype=bool)
    # The square root keeps the small off-diagonal counts of an accurate model visible.
    saturation = np.sqrt(counts / np.maximum(class_sizes[indices], 1)[:, None])
    hues = np.where(diagonal_mask[..., None], to_rgb(style.BLUE), to_rgb(style.RED))
    axes.imshow(1 - saturation[..., None] * (1 - hues), interpolation="nearest")
    for row, column in np.argwhere((counts > 0) | diagonal_mask):
        color = "white" if row == column and saturation[row, column] > 0.6 else style.TEXT_COLOR
        label = f"{counts[row, column]:,}"
        axes.text(column, row, label, ha="center", va="center", color=color, size=9, in_layout=False)
    rotation: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, **(rotation if 0.08 * name_length > cell_inches else {}))
    axes.set_yticks(range(len(names)), names)
    return figure


def worst_mistakes(evaluation: Evaluation, count: int = 24) -> Figure:
    """Plot the misclassified examples with the highest confidence, or the largest regression errors.

    Args:
        evaluation: The result of `jaxnn.evaluate`.
        count: The maximum number of examples to show.

    Returns:
        The figure.

    Raises:
        InputError: `count` is less than 1.
    """
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}.")
    if evaluation.confusion is None:
        return _plot_largest_errors(evaluation, count)
    data, (values, probabilities, _) = evaluation.data, evaluation.prediction
    expected, predicted = map(LabelEncoder(evaluation.labels).encode, (data.targets, values))
    mistakes = np.flatnonzero(expected != predicted)
    if probabilities is not None:
        mistakes = mistakes[np.argsort(-probabilities[mistakes, predicted[mistakes]], kind="stable")]
    indices = mistakes[:count]
    title = f"{format_count(len(mistakes), 'mistake')} in {format_count(len(data), 'example')}"
    if len(indices) < len(mistakes):
        title = f"The {'first' if probabilities is None else 'worst'} {len(indices)} of {title}"
    if not len(indices):
        figure = style.create_figure(title, 6, 1.5)
        style.draw_placeholder(figure.subplots(), "Every prediction is correct.")
        return figure

    has_pictures = isinstance(data.inputs, np.ndarray) and data.inputs.ndim > 2
    predicted_names, true_names = (
        [
            style.escape_text(evaluation.labels[index], 14 if has_pictures else 24)
            for index in classes[indices]
        ]
        for classes in (predicted, expected)
    )
    confidences = None if probabilities is None else probabilities[indices, predicted[indices]]
    if has_pictures:
        suffixes = [""] * len(indices) if confidences is None else [f" ({p:.0%})" for p in confidences]
        captions = [
            f"true: {true}\npredicted: {name}{suffix}"
            for true, name, suffix in zip(true_names, predicted_names, suffixes, strict=True)
        ]
        return _plot_gallery(title, np.asarray(data.inputs)[indices], captions)
    names = [
        f"{row}: predicted {name}, true {true}"
        for row, name, true in zip(_name_rows(data, indices), predicted_names, true_names, strict=True)
    ]
    figure = style.create_figure(title, 5 + 0.07 * max(map(len, names)), 1.4 + 0.25 * len(indices))
    axes = style.style_axes(figure.subplots(), "Probability of the predicted class", "")
    if confidences is None:
        axes.set_axis_off()
        axes.text(0.1, 1, "\n".join(names), va="top", linespacing=1.5)
    else:
        style.draw_bars(axes, names, confidences, style.RED, "{:.1%}".format)
        axes.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _plot_gallery(title: str, pictures: np.ndarray, captions: list[str]) -> Figure:
    column_count = min(len(pictures), GALLERY_COLUMN_COUNT)
    row_count = -(-len(pictures) // GALLERY_COLUMN_COUNT)
    line_length = max(len(line) for caption in captions for line in caption.splitlines())
    cell_inches = max(1.2, 0.075 * line_length + 0.15)
    figure = style.create_figure(title, max(6, column_count * cell_inches), 0.5 + 1.6 * row_count)
    for position, (pixels, caption) in enumerate(zip(pictures, captions, strict=True), 1):
        axes = figure.add_subplot(row_count, column_count, position)
        style.draw_picture(axes, pixels)
        axes.set_axis_off()
        axes.set_title(caption, fontsize=9)
    return figure


def _plot_largest_errors(evaluation: Evaluation, count: int) -> Figure:
    data = evaluation.data
    expected, predicted = (
        np.asarray(values, float).reshape(len(data), -1)
        for values in (data.targets, evaluation.prediction.values)
    )
    target_std = expected.std(axis=0)
    scaled_errors = (predicted - expected) / np.where(target_std > 0, target_std, 1)
    output_index = int(np.argmax(np.mean(scaled_errors**2, axis=0)))
    name = style.escape_text(data.target_name, 30)
    if expected.shape[1] > 1:
        name += f" {output_index + 1} (the least accurate of {expected.shape[1]})"
    expected, predicted = expected[:, output_index], predicted[:, output_index]
    worst = np.argsort(-np.abs(predicted - expected), kind="stable")[:count]

    title = f"The largest errors in {format_count(len(data), 'example')}"
    figure = style.create_figure(title, 11, max(4.5, 1.4 + 0.2 * len(worst)))
    scatter_axes, bar_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    style.style_axes(scatter_axes, f"True {name}", f"Predicted {name}")
    sample = np.random.default_rng(0).permutation(len(expected))[:MAX_SCATTER_POINTS]
    label = "examples" if len(sample) == len(expected) else f"{len(sample):,} examples at random"
    point_style = {"color": style.BLUE, "alpha": 0.45, "markeredgewidth": 0, "markersize": 8}
    scatter_axes.plot(expected[sample], predicted[sample], ".", label=label, **point_style)
    scatter_axes.plot(
        expected[worst], predicted[worst], "o", color=style.RED, fillstyle="none", label="largest errors"
    )
    scatter_axes.axline(
        (expected[0], expected[0]), slope=1, color=style.TEXT_COLOR, lw=1, linestyle=":", label="no error"
    )
    scatter_axes.locator_params(nbins=6)
    scatter_axes.legend(frameon=False, fontsize=9)
    style.style_axes(bar_axes, "Predicted − true", "")
    names = [
        f"{row}: true {style.format_number(value)}"
        for row, value in zip(_name_rows(data, worst), expected[worst], strict=True)
    ]
    style.draw_bars(bar_axes, names, (predicted - expected)[worst], style.RED)
    bar_axes.margins(x=0.3)
    return figure


def _name_rows(data: Dataset, indices: np.ndarray) -> list[str]:
    """Identify examples by spreadsheet row number for a table, and by 1-based index otherwise."""
    if isinstance(data.inputs, np.ndarray):
        return [f"example {index + 1:,}" for index in indices]
    return [f"row {number:,}" for number in data.inputs.get_row_numbers()[indices]]
