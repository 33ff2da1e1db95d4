"""A `--runner` that runs kernels for real, and reports the times that a test has chosen.

Usage: scripted_worker.py WORKER BYTE_POWER CALL_POWER. A kernel takes the bytes of its arguments to
the first power. A whole model takes those of its weights to the first, times its number of calls to
the second. So with 1 and 1, narrower weights and fewer calls are faster, and with -1 they are
slower. The options of a layer, which come from exact to narrow, follow the first power too.
"""

import shlex
import struct
import subprocess
import sys

# These follow tuner/worker/protocol.h.
REQUEST, REPLY = struct.Struct("<B7xqQd"), struct.Struct("<B7xQ")
STORE_INPUT, STORE_OUTPUT, TIME = 3, 4, 7
STORE_PARAMS, CREATE_MODEL, RUN_MODEL, BEGIN_SAMPLE = 9, 10, 12, 16
DONE = 0


def runner_of(hone, byte_power=1, call_power=1):
    command = [sys.executable, "-S", __file__, f"{hone}-worker", str(byte_power), str(call_power)]
    return shlex.join(command)


def runner_flags(hone, byte_power=1, call_power=1):
    return ["--runner", runner_of(hone, byte_power, call_power)]


def kernel_times(words, sizes, power):
    runs, arguments = int(words[3]), int(words[4])
    total = sum(sizes[int(buffer)] for buffer in words[5 : 5 + 2 * arguments : 2])
    return [1e-2 * (0.1 + total / 1e6) ** power] * runs


class Model:
    def __init__(self, calls, weight_bytes, byte_power, call_power):
        self.calls, self.byte_power, self.call_power = calls, byte_power, call_power
        self.weight_factor = (0.5 + weight_bytes / 1e6) ** byte_power
        self.sites, self.exact_calls = None, set()

    def times(self, words, answer):
        samples, by_call = int(words[0]), int(words[2])
        whole = 1e-1 * self.weight_factor * self.calls**self.call_power
        if not by_call:
            return [whole] * samples
        _, *real = struct.unpack_from(f"<{1 + self.calls}d", answer)
        ran = [call for call, seconds in enumerate(real) if seconds > 0]
        if self.sites is not None and not any(self.sites):
            self.exact_calls.update(ran)
        times = [0.0] * self.calls
        for call in ran:
            option = call - max((one for one in self.exact_calls if one <= call), default=call)
            times[call] = whole / len(ran) * (1 + option) ** -self.byte_power
        return [whole, *times] * samples


def relay(worker, byte_power, call_power):
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    replies.write(worker.stdout.readline())
    replies.flush()
    sizes, weight_bytes, model = {}, 0, None
    while header := requests.read(REQUEST.size):
        command, number, size, _ = REQUEST.unpack(header)
        body, status, answer, times = requests.read(size), DONE, b"", None
        if command == TIME:
            times = kernel_times(body.split(), sizes, byte_power)
        else:
            worker.stdin.write(header + body)
            worker.stdin.flush()
            status, length = REPLY.unpack(worker.stdout.read(REPLY.size))
            answer = worker.stdout.read(length)
        if command in (STORE_INPUT, STORE_OUTPUT):
            sizes[number] = size
        elif command == STORE_PARAMS:
            weight_bytes = size
        elif command == CREATE_MODEL:
            model = Model(int(body.split()[1]), weight_bytes, byte_power, call_power)
        elif command == BEGIN_SAMPLE:
            model.sites = body
        elif command == RUN_MODEL and status == DONE:
            times = model.times(body.split(), answer)
        if times is not None:
            answer = struct.pack(f"<{len(times)}d", *times)
        replies.write(REPLY.pack(status, len(answer)) + answer)
        replies.flush()


if __name__ == "__main__":
    with subprocess.Popen([sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        relay(process, float(sys.argv[2]), float(sys.argv[3]))
