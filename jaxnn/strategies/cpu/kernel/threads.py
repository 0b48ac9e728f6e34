"""A kernel's body that several threads run. threads.ll starts them, and hands out the tasks."""

from collections.abc import Iterator

from jaxnn.strategies.cpu.kernel.builder import Builder, Index

MAX_TASK_COUNT = 24
"""A longer loop has several iterations in each task, since claiming a task misses the cache. On two cores, 4
tasks were as fast as this, and 200 ran at 0.94 to 0.98 times the speed."""


class SharedBuilder(Builder):
    """Every thread runs the code outside of tasks, so that code may write only to the stack."""

    def iterate_tasks(self, indices: range) -> Iterator[Index]:
        if not indices:
            return
        name, starts = next(self._names), indices[:: -(-len(indices) // MAX_TASK_COUNT)]
        self.lines += [f"br label %{name}.claim", f"{name}.claim:"]
        task = self.emit(f"call i64 @claim_task(ptr %thread, i64 {len(starts)})", "i64")
        with self.branch_if(self.is_less(-1, task)):
            start = self.add_indices(self.multiply_indices(task, starts.step), starts.start)
            stop = self.select_minimum(self.add_indices(start, starts.step), indices.stop)
            yield from [start] if starts == indices else self.iterate(start, stop, indices.step)
            self.lines += [
                "call void @finish_task(ptr %thread)",
                f"br label %{name}.claim",
                f"{name}.unused:",
            ]

    def wait_for_tasks(self) -> None:
        self.lines.append("call void @wait_for_tasks(ptr %thread)")
