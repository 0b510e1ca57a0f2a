"""Passes an answer on while it is being read."""

import asyncio
import time

from tallyworks.metering.dialects.reading import Reading, is_blank
from tallyworks.metering.live import LiveCall
from tallyworks.v1 import metering_pb2 as pb

SIGN_OF_LIFE_S = 10


class Forwarder:
    """News goes out at once, unless a frame has just left: a frame costs far more than the chunk in it."""

    def __init__(self, call: LiveCall, reading: Reading, gap_s: float, *, outside: bool) -> None:
        self._call = call
        self._reading = reading
        self._gap_s = gap_s
        self._outside = outside
        # How many pieces have gone out. A tool call has a count once it has been announced.
        self._texts = self._thoughts = 0
        self._arguments: list[int] = []
        self._sent_at = time.monotonic()
        self._gap: asyncio.TimerHandle | None = None

    def offer(self) -> None:
        if not self._gap:
            self._send()

    def close(self) -> None:
        if self._gap:
            self._gap.cancel()

    def _send(self) -> None:
        frame, self._gap = pb.CompleteResponse(), None
        self.fill(frame)
        if frame.ByteSize() or (self._outside and time.monotonic() - self._sent_at > SIGN_OF_LIFE_S):
            self._call.send(frame)
            self._sent_at = time.monotonic()
            if self._gap_s:
                self._gap = asyncio.get_running_loop().call_later(self._gap_s, self._send)

    def fill(self, frame: pb.CompleteResponse) -> None:
        """Writes what has not gone out. In the frame that has the answer, nothing is kept back."""
        reading = self._reading
        frame.text = "".join(reading.text[self._texts :])
        self._texts = len(reading.text)
        if self._outside:
            frame.thinking = "".join(reading.thinking[self._thoughts :])
            self._thoughts = len(reading.thinking)
            self._fill_calls(frame)

    def _fill_calls(self, frame: pb.CompleteResponse) -> None:
        finished = frame.completion.message.calls
        for index, call in enumerate(self._reading.calls):
            if index < len(self._arguments):
                if news := call.arguments[self._arguments[index] :]:
                    frame.calls.add(index=index, arguments="".join(news))
                    self._arguments[index] += len(news)
                continue
            arguments = finished[index].arguments if finished else "".join(call.arguments)
            # These may yet turn into "{}", and clients take a call to be whole when the next one begins.
            if not finished and (is_blank(arguments) or not call.name):
                break
            frame.calls.add(index=index, id=call.public_id, name=str(call.name), arguments=arguments)
            self._arguments.append(len(call.arguments))
