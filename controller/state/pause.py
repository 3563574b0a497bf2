"""The terms of a pause."""

from dataclasses import dataclass

from controller.model.note import NO_NOTE, Note
from controller.model.schedule import local_time
from controller.state.timers import Timestamp


@dataclass(frozen=True, slots=True)
class Pause:
    note: Note = NO_NOTE
    until: Timestamp | None = None
    """When the pause ends by itself. That time also runs while no controller does."""

    def in_words(self, zone: str) -> str:
        end = "" if self.until is None else f" until {local_time(self.until, zone):%Y-%m-%d %H:%M %Z}"
        return self.note.appended_to(f"paused{end}")


NO_PAUSE = Pause()
