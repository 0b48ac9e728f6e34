"""The options that several commands share. In a sweep, repeating a setting's option makes it an axis."""

import csv
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from jaxnn.errors import InputError

DATA_HELP = (
    "A table, an .npz file, a directory of IDX files or of pictures by class, or a tensorflow-datasets name. "
    "By default, the bundled sample of digits."
)
# Typer does not resolve `type` aliases.
Data = Annotated[str | None, Argument(help=DATA_HELP, show_default=False)]
ModelFile = Annotated[Path, Argument(help="A model file that train or sweep wrote.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The column to predict, by name or position from 1.")
]
Figures = Annotated[Path | None, Option(metavar="DIRECTORY", help="Write figures to this directory.")]


def _parse_number[T](number_type: Callable[[str], T], text: str) -> T:
    try:
        return number_type(text)
    except ValueError:
        message = f"{text!r} is not {'an integer' if number_type is int else 'a number'}."
        if not set(text).isdisjoint(",; "):
            message += " For several values in a sweep, repeat the option, with one value each time."
            message += (
                " The decimal mark is a point." if number_type is float else " Omit thousands separators."
            )
        raise BadParameter(message) from None


def _create_option(help_text: str, metavar: str, number_type: type | None = None) -> Any:
    parser = (lambda text: _parse_number(number_type, text)) if number_type else None
    return Option(help=help_text, metavar=metavar, parser=parser, show_default=False)


def _declare_setting_options(
    recipe: Annotated[str, _create_option("modern (the default), classic or perceptron.", "NAME")] = "modern",
    hidden: Annotated[
        list[str] | None, _create_option("Hidden layers, such as 256,128, or 'none'.", "SIZES")
    ] = None,
    learning_rate: Annotated[list[float] | None, _create_option("The learning rate, η.", "R", float)] = None,
    batch_size: Annotated[list[int] | None, _create_option("Rows in each step.", "B", int)] = None,
    epochs: Annotated[list[int] | None, _create_option("Passes over the training rows.", "E", int)] = None,
    steps: Annotated[
        list[int] | None, _create_option("A budget of steps, in place of --epochs.", "N", int)
    ] = None,
    seed: Annotated[
        list[int] | None, _create_option("Seeds the weights, dropout and sampling; 0.", "S", int)
    ] = None,
    activation: Annotated[
        list[str] | None, _create_option("Of hidden layers: sigmoid, tanh, relu, gelu or silu.", "NAME")
    ] = None,
    cost: Annotated[list[str] | None, _create_option("The loss: quadratic or cross_entropy.", "NAME")] = None,
    weights: Annotated[
        list[str] | None, _create_option("Initial weights: scaled, zero_output or normal.", "NAME")
    ] = None,
    init_scale: Annotated[
        list[float] | None, _create_option("A factor on the initial weights.", "S", float)
    ] = None,
    optimizer: Annotated[
        list[str] | None, _create_option("sgd, adam, rmsprop, lion and others.", "NAME")
    ] = None,
    schedule: Annotated[list[str] | None, _create_option("constant, cosine or one_cycle.", "NAME")] = None,
    momentum: Annotated[
        list[float] | None, _create_option("SGD's momentum, or Adam's b1.", "M", float)
    ] = None,
    weight_decay: Annotated[
        list[float] | None, _create_option("λ: each step scales weights by 1 − ηλ.", "L", float)
    ] = None,
    dropout: Annotated[
        list[float] | None, _create_option("The fraction of hidden units dropped.", "P", float)
    ] = None,
    train_size: Annotated[
        list[int] | None, _create_option("Train on a random subset of N rows.", "N", int)
    ] = None,
    bootstrap: Annotated[bool, Option("--bootstrap", help="Train on rows sampled with replacement.")] = False,
    label_noise: Annotated[
        list[float] | None, _create_option("The probability of a wrong label.", "P", float)
    ] = None,
    validate_every: Annotated[int | None, _create_option("Epochs between validations; 1.", "E", int)] = None,
    patience: Annotated[
        list[int] | None,
        _create_option("Stop after E epochs without improvement, and keep the best.", "E", int),
    ] = None,
    metric: Annotated[
        str | None,
        _create_option(
            "For ranking and stopping: accuracy, balanced_accuracy, f1, roc_auc, r2 or cost.", "NAME"
        ),
    ] = None,
    class_weight: Annotated[
        str | None, _create_option("'balanced' weights the classes equally.", "NAME")
    ] = None,
    distort: Annotated[
        bool | None, Option(help="Augment pictures with elastic distortion, or use no augmentation.")
    ] = None,
    bfloat16: Annotated[bool, Option("--bfloat16", help="Train in bfloat16 mixed precision.")] = False,
    strategy: Annotated[
        str | None,
        _create_option("The epoch's implementation, such as reference; by default the fastest.", "NAME"),
    ] = None,
    pocket: Annotated[
        bool | None, Option(help="Keep a perceptron's best weights (default), or its last.")
    ] = None,
    json: Json = False,
) -> None: ...


def _declare_data_options(
    data: Data = None,
    target: Target = None,
    task: Annotated[
        str | None, _create_option("classification or regression; inferred by default.", "NAME")
    ] = None,
    ignore: Annotated[list[str] | None, _create_option("Exclude these columns.", "COLUMNS")] = None,
    categorical: Annotated[
        list[str] | None, _create_option("Read these columns as categories.", "COLUMNS")
    ] = None,
    numeric: Annotated[list[str] | None, _create_option("Read these columns as numbers.", "COLUMNS")] = None,
    test: Annotated[str | None, _create_option("Test on this data.", "DATA")] = None,
    test_fraction: Annotated[float | None, _create_option("Else hold out this fraction; 0.2.", "F")] = None,
    validation: Annotated[
        str | None, _create_option("Validate on this fraction of the rest, or on this data.", "F|DATA")
    ] = None,
    group: Annotated[
        str | None, _create_option("Keep rows with the same value on one side of every split.", "COLUMN")
    ] = None,
    time: Annotated[str | None, _create_option("Hold out the latest rows by this column.", "COLUMN")] = None,
    sample_weight: Annotated[
        str | None, _create_option("Weight the rows by this column, in training and scores.", "COLUMN")
    ] = None,
    split_seed: Annotated[int | None, _create_option("Seeds the split and the batch order; 0.", "S")] = None,
) -> None: ...


def _declare_reading_options(
    encoding: Annotated[
        str | None, _create_option("A table's text encoding, such as cp1250.", "NAME")
    ] = None,
    delimiter: Annotated[
        str | None, _create_option("A character, or comma, semicolon, tab, space or none.", "CHAR")
    ] = None,
    decimal: Annotated[str | None, _create_option("The decimal mark, '.' or ','.", "CHAR")] = None,
    header: Annotated[bool | None, Option(help="Whether the first row holds column names.")] = None,
    date_order: Annotated[str | None, _create_option("day-first or month-first.", "ORDER")] = None,
    sheet: Annotated[
        str | None, _create_option("A workbook's sheet, by name or position from 1.", "SHEET")
    ] = None,
    max_year: Annotated[
        int | None, _create_option("The latest year that a two-digit year stands for.", "YEAR")
    ] = None,
) -> None: ...


def _declare_host_options(
    coordinator_address: Annotated[
        str | None, _create_option("Multi-host: the address of process 0.", "HOST:PORT")
    ] = None,
    num_processes: Annotated[int | None, _create_option("Multi-host: the number of processes.", "N")] = None,
    process_id: Annotated[int | None, _create_option("Multi-host: this process, from 0.", "I")] = None,
    local_device_ids: Annotated[
        str | None, _create_option("Multi-host: this process's devices.", "I,J")
    ] = None,
    cluster_detection_method: Annotated[
        str | None, _create_option("Multi-host: such as slurm.", "NAME")
    ] = None,
) -> None: ...


HOST_OPTIONS = tuple(inspect.signature(_declare_host_options).parameters)
DATA_OPTIONS = (
    *inspect.signature(_declare_data_options).parameters,
    *inspect.signature(_declare_reading_options).parameters,
    "out_of_fold",
)


def _add_options(
    declarations: tuple[Callable[..., None], ...], command: Callable[..., None]
) -> Callable[..., None]:
    """Show Typer the parameters of `declarations` in place of the `**options` of `command`."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for declaration in declarations:
        parameters += inspect.signature(declaration).parameters.values()
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


with_reading_options = partial(_add_options, (_declare_reading_options,))
with_shared_options = partial(
    _add_options,
    (_declare_setting_options, _declare_data_options, _declare_reading_options, _declare_host_options),
)


def parse_options(options: dict[str, Any]) -> dict[str, Any]:
    """Convert the options that were given to the library's arguments. One given once is a single value."""
    parsed = {name: value for name, value in options.items() if value not in (None, [])}
    for flag in ("bfloat16", "bootstrap"):
        if parsed.get(flag) is False:
            del parsed[flag]
    if "hidden" in parsed:
        parsed["hidden"] = [
            () if text in ("none", "0") else _parse_integers("--hidden", text) for text in parsed["hidden"]
        ]
    parsed = {
        name: value[0] if isinstance(value, list) and len(value) == 1 else value
        for name, value in parsed.items()
    }
    for name in parsed.keys() & {"ignore", "categorical", "numeric"}:
        parsed[name] = parse_column_names(options[name])
    if "validation" in parsed:
        with suppress(ValueError):  # Anything but a number names data.
            parsed["validation"] = float(parsed["validation"])
    if "metric" in parsed:
        parsed["metric"] = parsed["metric"].lower().replace("-", "_")
    if "local_device_ids" in parsed:
        parsed["local_device_ids"] = list(_parse_integers("--local-device-ids", parsed["local_device_ids"]))
    for name in parsed.keys() & {"activation", "cost", "weights", "optimizer", "schedule"}:
        if text := next((text for text in options[name] if "," in text), None):
            raise InputError(
                f"--{name} takes one name, not {text!r}. For several in a sweep, repeat the option."
            )
    return parsed


def parse_column_names(texts: list[str]) -> list[str]:
    """Split options that may each list several columns. A name that contains a comma goes in double quotes."""
    return [name for row in csv.reader(texts, skipinitialspace=True) for name in row]


def _parse_integers(option: str, text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise InputError(f"{option} takes comma-separated integers, such as 256,128, not {text!r}.") from None
