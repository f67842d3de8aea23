"""The user's handle of a recording."""

from __future__ import annotations

from jitsycl.errors import InvalidStateError
from jitsycl.runtime import process
from jitsycl.runtime.contexts.recording import Recording, current_recording
from jitsycl.runtime.devices.queue import After, Queue, as_tasks, commands_of
from jitsycl.runtime.scheduling.event import Event, event_for


class Graph(process.Local):
    """Records launches, copies and fills once, to run them many times with little work on the host.

    Work inside `with js.Graph() as graph:` is recorded, and does not run. All of it must be for one context
    and device, and none of it may hand results to the host.

    Example:
        >>> a = js.zeros(3, "int32")
        >>> with js.Graph() as graph:
        ...     a += 2
        >>> for _ in range(5):
        ...     event = graph.replay()
        >>> a.tolist()
        [10, 10, 10]
    """

    def __init__(self) -> None:
        self._recording = Recording()

    def __enter__(self) -> Graph:
        if current_recording.get() is not None:
            raise InvalidStateError("another js.Graph is recording on this thread")
        current_recording.set(self._recording)
        return self

    def __exit__(self, *exception: object) -> None:
        current_recording.set(None)

    def record(self) -> Graph:
        """For `with graph.record():`, which is the same as `with graph:`.

        Returns:
            This graph.
        """
        return self

    def __len__(self) -> int:
        return len(self._recording.nodes)

    def replay(self, after: After = None) -> Event:
        """Run the recorded work in its order, on the same arrays and with the same scalars.

        It follows earlier work on those arrays. Calling the graph does the same.

        Args:
            after: An event, or several, that it must also follow.

        Returns:
            The event of its last command.

        Raises:
            InvalidStateError: A graph is recording, or one of the arrays has been freed.
        """
        if current_recording.get() is not None:
            raise InvalidStateError("a js.Graph cannot be replayed while one is recording")
        return event_for(
            self._recording.replay(self._recording.queue or commands_of(Queue()), as_tasks(after))
        )

    __call__ = replay
