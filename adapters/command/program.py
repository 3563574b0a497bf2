"""Runs the operator's program, and tells a reply from a refusal and from a failure."""

import json
import os
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from adapters._shared import process
from adapters._shared.text import printable
from adapters.command.replies import MAX_QUOTED, ProgramReply, RefusalReply, flaw_in, is_refusal
from controller.model.errors import Misconfigured, PortError

MAX_OUTPUT_MIB = 16

R = TypeVar("R", bound=ProgramReply)


@dataclass(frozen=True)
class Program:
    path: Path
    deadline: float

    async def call(self, verb: str, request: Mapping[str, object], reply: type[R], on_failure: type[PortError]) -> R:
        """Return the program's reply, or raise its refusal. Once it has begun, any other end raises `on_failure`."""

        def failure(detail: str, stderr: str) -> PortError:
            ending = f" Its stderr ends: {printable(stderr[-MAX_QUOTED:])}" if stderr else ""
            return on_failure(detail + ending)

        self._require_runnable()
        command, stdin = [str(self.path), verb], f"{json.dumps(request)}\n".encode()
        try:
            ended = await process.run(command, deadline=self.deadline, stdin=stdin, max_output_mib=MAX_OUTPUT_MIB)
        except process.Killed as killed:
            raise failure(killed.detail, killed.stderr) from None

        call, refuses = f"`{self.path.name} {verb}`", is_refusal(ended.stdout)
        if ended.status and not refuses:
            how = f"with status {ended.status}" if ended.status > 0 else f"by signal {-ended.status}"
            raise failure(f"{call} ended {how}.", ended.stderr)
        if not ended.stdout.strip():
            raise failure(f"{call} printed no reply.", ended.stderr)
        try:
            if refuses:
                raise RefusalReply.model_validate_json(ended.stdout).as_error(call)
            return reply.model_validate_json(ended.stdout)
        except ValidationError as invalid:
            raise failure(f"{call} printed a malformed reply ({flaw_in(invalid)}).", ended.stderr) from None

    def _require_runnable(self) -> None:
        """Name what keeps the file from running. The system would say only "No such file" or "Exec format error"."""
        try:
            with self.path.open("rb") as file:
                first_line = file.readline(256)
        except OSError as error:
            remedy = "Check provider.program, which is relative to the settings file."
            raise Misconfigured(f"Cannot read {self.path}: {error.strerror}.", remedy) from None
        if not os.access(self.path, os.X_OK):
            raise Misconfigured(f"{self.path} is not executable.", "Run chmod +x on it.")
        if first_line.startswith(b"\x7fELF"):
            return
        if first_line.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
            raise Misconfigured(f"{self.path} begins with a byte-order mark (BOM).", "Save it as UTF-8 without one.")
        if b"\r" in first_line:
            raise Misconfigured(f"{self.path} has Windows line endings (CRLF).", "Save it with Unix ones (LF).")
        if not (first_line.startswith(b"#!") and (words := first_line[2:].split())):
            raise Misconfigured(f"{self.path} names no interpreter.", "Begin it with a line such as #!/bin/sh")
        if not os.access(words[0], os.X_OK):
            interpreter = printable(os.fsdecode(words[0]))
            raise Misconfigured(f"{self.path} needs {interpreter}, which cannot be run.", "Mend its first line.")
