"""Draws requests as users write them for a given cluster: a size, and then where and under which rules it runs."""

from dataclasses import dataclass
from random import Random

from tests.agreement.case import USERS, Request
from tests.agreement.hardware import WIDEST_JOB, Hardware
from tests.agreement.site import Site

# The options that give a job's size, and the `Request.width` that goes with them.
Size = tuple[list[str], int]


@dataclass
class Requests:
    rng: Random
    hardware: Hardware
    site: Site

    def draw(self, *, may_be_array: bool) -> Request:
        rng = self.rng
        user = rng.choice(["daemon", "daemon", *USERS])
        partitions = self._partitions()
        options, width = self._size(partitions)
        options += [f"-p{','.join(partitions)}"] if partitions else []
        options += self._time(partitions)
        for reservation in self.site.reservations:
            if reservation.user and rng.random() < 0.45:
                user = reservation.user
                options.append(f"--reservation={reservation.name}")
        options += self._entitlements(user, partitions)
        limited = self.site.accounting or any(option.startswith("-L") for option in options)
        many = rng.random() < (0.55 if limited else 0.25) / (2 if width > 1 else 1)
        count = rng.choice([2, 3] if width > 1 else [2, 3, 4, 5, 6]) if many else 1
        if count > 1 and may_be_array and rng.random() < 0.5:
            options.append(f"-a1-{count}{'%2' if count > 2 and rng.random() < 0.25 else ''}")
            return Request(tuple(options), user, tasks=count, width=width)
        return Request(tuple(options), user, repeats=count, width=width)

    def _partitions(self) -> list[str]:
        rng, others = self.rng, self.site.partitions
        if not others or rng.random() < 0.45:
            return []
        return rng.sample(["main", *others], 2) if rng.random() < 0.3 else [rng.choice(others)]

    def _size(self, partitions: list[str]) -> Size:
        rng, hardware = self.rng, self.hardware
        if partitions == ["house"]:
            return [f"-c{rng.choice([2, 4, 8])}", "--mem=4G"], 1
        kinds = {
            self._threaded: 8,
            self._parallel: 25 if {"wide", "narrow"} & {*partitions} else 5,
            self._laid_out: 1.5 + 3 * (hardware.threads > 1) + 1.5 * bool(hardware.sockets),
            self._exclusive: 1.5,
            self._on_gpus: 7 * bool(hardware.gpu_types),
            self._on_shards: 5 * bool(hardware.shards_per_gpu),
            self._on_own_gres: 6 * bool(hardware.own_gres),
            self._outsized: 0.8,
        }
        options, width = rng.choices([*kinds], [*kinds.values()])[0]()
        if "thin" in partitions and width == WIDEST_JOB:
            # Few CPUs of each node count there, so tasks spread further.
            width *= 2
        return options, max(width, 2) if "wide" in partitions else width

    def _memory(self, *, per_node: tuple[int, ...] = (1, 2, 4, 6, 7, 8, 12, 13, 15, 20, 28, 30, 48)) -> list[str]:
        rng = self.rng
        by_cpu = rng.choice(["500M", "1G", "1G", "1800M", "2G", "4G"])
        return rng.choices([[f"--mem={rng.choice(per_node)}G"], [f"--mem-per-cpu={by_cpu}"], []], [5, 3, 2])[0]

    def _threaded(self) -> Size:
        cpus = self.rng.choice([1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 10, 12, 14, 16, 24])
        memory = (
            [f"--mem={self.rng.choice(['0', '60G', '100G', '200G'])}"] if self.rng.random() < 0.1 else self._memory()
        )
        return [f"-c{cpus}", *memory], 1

    def _parallel(self) -> Size:
        rng = self.rng
        nodes, each, cpus = rng.choice([2, 2, 3, 4]), rng.choice([2, 4, 6, 8, 12]), rng.choice([2, 3, 4])
        span = rng.choice(["1-2", "2-3", "2-4", "1-4"])
        options, width = rng.choice(
            [
                ([f"-n{rng.choice([4, 8, 12, 20, 32, 48])}"], WIDEST_JOB),
                ([f"-n{rng.choice([3, 4, 6, 10])}", f"-c{cpus}"], WIDEST_JOB),
                (["-N1", f"-n{each}"], 1),
                ([f"-N{nodes}", f"-c{each}"], nodes),
                ([f"-N{nodes}", f"-n{rng.choice([8, 10, 16, 20, 30])}"], nodes),
                ([f"-N{nodes}", f"--ntasks-per-node={each}"], nodes),
                ([f"-N{nodes}", "--ntasks-per-node=2", f"-c{cpus}"], nodes),
                ([f"-n{nodes * each}", f"--ntasks-per-node={each}"], nodes),
                ([f"-N{span}", f"-n{rng.choice([8, 12, 20, 36, 60])}"], int(span[-1])),
                ([f"-N{span}", f"--ntasks-per-node={each}"], int(span[-1])),
            ]
        )
        return options + self._memory(per_node=(2, 4, 7, 12, 20)), width

    def _laid_out(self) -> Size:
        rng, hardware = self.rng, self.hardware
        count = rng.choice([2, 3, 4, 6, 8, 12])
        choices = [
            [f"-c{count}", "--hint=nomultithread"],
            ["-N1", f"-n{count}", "--hint=nomultithread"],
            [f"-c{count}", "--threads-per-core=1"],
            ["-N1", f"-n{count}", "--ntasks-per-core=1"],
        ]
        # sbatch refuses a layout that no placeholder has.
        if not hardware.plain_placeholders:
            choices += [[f"-c{count}", "--threads-per-core=2"]] * (hardware.threads == 2)
            choices += [[f"-c{count}", f"--cores-per-socket={rng.choice([2, 4, 6, 8])}"]] * 2 * bool(hardware.sockets)
        if hardware.sockets != 1:
            choices.append([f"-c{count}", f"--sockets-per-node={hardware.sockets or rng.choice([2, 6])}"])
        per_socket = rng.choice([2, 4, 6]) if hardware.sockets else 1
        choices.append(["-N1", f"-n{per_socket * (hardware.sockets or count)}", f"--ntasks-per-socket={per_socket}"])
        return rng.choice(choices) + self._memory(per_node=(1, 2, 4, 6, 12)), 1

    def _exclusive(self) -> Size:
        options, width = self.rng.choice([([], 1), (["-c6"], 1), (["-c12"], 1), (["-N2"], 2)])
        return ["--exclusive", *options, *self._memory()], width

    def _on_gpus(self) -> Size:
        rng = self.rng
        count = f"{rng.choice(['', rng.choice(self.hardware.gpu_types) + ':'])}{rng.choice([1, 1, 1, 2, 2, 4])}"
        cpus = f"-c{rng.choice([1, 2, 4, 8, 10])}"
        options, width = rng.choice(
            [
                *[([f"--gres=gpu:{count}", cpus], 1)] * 4,
                ([f"--gpus={count}"], WIDEST_JOB),
                ([f"--gpus-per-node={count}", f"--cpus-per-gpu={rng.choice([2, 4, 6])}"], 1),
                (["-N2", f"--gpus-per-node={count}", cpus], 2),
                ([f"-n{rng.choice([2, 3, 4])}", "--gpus-per-task=1", "-c2"], WIDEST_JOB),
            ]
        )
        memory = [f"--mem-per-gpu={rng.choice([8, 12, 24])}G"] if rng.random() < 0.15 else self._memory()
        return options + memory, width

    def _on_shards(self) -> Size:
        rng = self.rng
        options = [f"--gres=shard:{rng.choice([1, 1, 2, 3, 4, 6])}", f"-c{rng.choice([1, 2, 4])}"]
        return options + self._memory(per_node=(1, 2, 4, 8)), 1

    def _on_own_gres(self) -> Size:
        name, amount = self.hardware.own_gres.split(":")
        options = [f"--gres={name}:{self.rng.randint(1, int(amount))}", f"-c{self.rng.choice([1, 2, 4, 6])}"]
        return options + self._memory(per_node=(1, 2, 4, 8)), 1

    def _outsized(self) -> Size:
        """It fits the placeholders, and hardly any flavor."""
        return self.rng.choice([["-c48"], ["-c4", "--mem=400G"], ["-c32", "--mem=200G"], ["-N1", "-n56"]]), 1

    def _time(self, partitions: list[str]) -> list[str]:
        rng = self.rng
        matters = "brief" in partitions or self.site.reservations
        if rng.random() > (0.85 if matters else 0.5):
            return []
        limit = rng.choice(["10", "20", "30", "45", "90", "4:00:00", "2-0"])
        shortened = limit in ("90", "4:00:00", "2-0") and rng.random() < (0.3 if matters else 0.1)
        return [f"-t{limit}", *["--time-min=20"] * shortened]

    def _entitlements(self, user: str, partitions: list[str]) -> list[str]:
        rng, site, options = self.rng, self.site, []
        if site.qos and rng.random() < (0.85 if "paying" in partitions else 0.25):
            options.append(f"--qos={rng.choice(site.qos)}")
        if site.accounting and user == "daemon" and rng.random() < 0.2:
            options.append(f"--account={rng.choice(['bio', 'chem'])}")
        if site.licences and rng.random() < 0.5:
            options.append(f"-Lmatlab:{rng.choice([1, 1, 2])}")
        return options
