"""The processes that are timed: contender.c for Cameo, and peers.py for each of the others.

Each answers a line of JSON with another, which on failure is {"error"}.

- {"kind", "model", "inputs", "labels", "threads", "result"} loads some work and does it once, or
  three times for a training. The results go into the .npy file "result". The answer has the seconds
  up to then as "opening", the growth of the peak resident size as "memory", and a "version".
- {"seconds"} repeats the work for that long. The answer has the median as "seconds".

Between its turns a process is stopped, so that its threads cannot spin during another's.
"""

import json
import signal
import subprocess
from pathlib import Path
from typing import Any

Message = dict[str, Any]


class ContenderError(Exception):
    pass


class Contender:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.command, self.environment = command, environment
        self.process: subprocess.Popen[str] | None = None

    def ask(self, request: Message) -> Message:
        """Starts the process, unless there is one."""
        process = self.process = self.process or subprocess.Popen(
            self.command,
            cwd=Path(__file__).parent.parent,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        print(json.dumps(request, default=str), file=process.stdin, flush=True)
        line = process.stdout.readline()
        if not line:
            status = process.wait()
            self.end()
            raise ContenderError(f"it ended with status {status}")
        process.send_signal(signal.SIGSTOP)
        answer: Message = json.loads(line)
        if "error" in answer:
            raise ContenderError(" ".join(answer["error"].split())[:200])
        return answer

    def end(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None
