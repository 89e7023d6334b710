"""Asking opmatch, which waits beside the program, for its verdict on a recording."""

from __future__ import annotations

import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from .recording import Recording


@dataclass
class Answer:
    verdict: str  # right, wrong or none
    reason: str = ""
    case: str = ""  # in its canonical spelling, if it is wrong
    declared: int = 0  # opmatch's flags, if it is right


def ask(folder: Path, recording: Recording) -> Answer:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(None)  # the program may have set a default
            place = os.open(folder, os.O_PATH)  # since the folder's own path may be too long
            try:
                connection.connect(f"/proc/self/fd/{place}/judge")
            finally:
                os.close(place)
            for part in recording.parts():
                connection.sendall(part, socket.MSG_NOSIGNAL)
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as reply:
                return Answer(**json.load(reply))
    except (OSError, json.JSONDecodeError):
        return Answer("none", "the judge gave no answer")
