"""Running the opmatch program with this process as its one backend."""

from __future__ import annotations

import ctypes
import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from .. import abi
from ..home import PROGRAM
from ..registry import Algorithm, Backend
from ..worker import Worker, interruptions, library
from .device import Device


class Host(Worker):
    def __init__(self, algorithms: list[Algorithm], device: Device) -> None:
        self.errors: dict[str, BaseException] = {}  # the last of each algorithm
        self.remarks: dict[str, list[str]] = {}
        super().__init__("caller", "the kernels of the program that started opmatch", algorithms)
        self.backend.lender = device

    def load(self, backend: Backend, report: abi.Backend) -> None:
        """It has all that it needs."""

    def run(self, call: Any, why: int) -> None:
        try:
            super().run(call, why)
        except Exception as error:
            self.errors[self.plans[call[0].plan].algorithm.name] = error
            raise

    def release(self, state: int, plan: int) -> None:
        if remark := getattr(self.plans[plan], "remark", ""):
            self.remarks[self.plans[plan].algorithm.name] = [remark]
        super().release(state, plan)

    def serve_on(self, connection: socket.socket) -> None:
        """Python does the waiting, so that signals are handled."""
        _, rights, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
        if not rights:
            return
        with open(int.from_bytes(rights[0][2], sys.byteorder), "rb") as arena:
            new, answer = library().om_worker_new, library().om_worker_answer
            new.restype, answer.restype = ctypes.c_void_p, ctypes.c_bool
            tables = ctypes.byref(self.plugin), None, ctypes.byref(self.interpreter)
            worker = ctypes.c_void_p(new(*tables, connection.fileno(), arena.fileno()))
            waiting = select.poll()
            waiting.register(connection, select.POLLIN)
            try:
                while not interruptions and waiting.poll() and answer(worker):
                    pass
            finally:
                library().om_worker_free(worker)
        if interruptions:
            raise interruptions.pop()


def run(words: list[str], host: Host, folder: Path) -> tuple[list[dict[str, Any]], list[str]]:
    """Gives the results, as their file has them, and the program's remarks."""
    results, remarks = folder / "results.jsonl", folder / "remarks"
    ours, theirs = socket.socketpair()
    with ours, remarks.open("wb") as errors:
        with theirs:
            program = subprocess.Popen(
                [PROGRAM, words[0], f"--output={results}", f"--save={folder}", *words[1:]],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "OPMATCH_CALLER": str(theirs.fileno())},
            )
        try:
            host.serve_on(ours)
            program.wait()
        finally:
            program.kill()
            program.wait()
    said = remarks.read_text(errors="replace")
    lines = results.read_bytes().splitlines() if results.exists() else []
    records = [json.loads(line) for line in lines]
    if program.returncode < 0:
        raise RuntimeError(f"opmatch died of signal {-program.returncode}\n{said}")
    if not records or records[-1]["type"] != "end":
        raise ValueError(said.replace(f"{folder}/", "").strip())
    return [it for it in records if it["type"] == "result"], said.splitlines()
