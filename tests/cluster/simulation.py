"""A cluster in make-believe time, around the real life cycle and fault rules."""

import itertools
import pickle
import random
from collections import Counter
from dataclasses import dataclass, field

from gpuqueue.cluster.policy.faults import FaultRecord, FaultRules, Release, SetAside
from gpuqueue.cluster.policy.health import DeviceHealth
from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.life_cycle import LifeCycle, place_driver
from gpuqueue.cluster.policy.sizing import ChunkRules
from gpuqueue.cluster.policy.workers import AWAY, READY, WorkerRow
from gpuqueue.core.errors import (
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    GpuQueueError,
    HardwareFaultError,
)
from gpuqueue.core.options import QueueOptions

TICK_S = 0.25
SILENCE_S = 2.0
LIMIT_S = 900.0
ILLNESSES = [DeviceError, DeviceMemoryError, HardwareFaultError, DeviceFaultError]


@dataclass
class Worker:
    name: str
    items_per_s: float
    address: str | None = None  # None while its process is dead
    back_at: float = 0.0
    frozen_until: float = 0.0
    heard_at: float = 0.0
    restart_at: float | None = None
    illness: type | None = None
    chunks: list = field(default_factory=list)  # each is [driver, chunk, items left, start]


@dataclass
class Driver:
    worker: Worker
    address: str
    epoch: int
    rules: FaultRules
    table: dict | None = None
    answers: list = field(default_factory=list)
    unsaved: list = field(default_factory=list)


class History:
    """One job, with the faults that its seed picks. `run` gives None or the job's error."""

    def __init__(self, seed, *, all_ill=False, guilty_item=False):
        self.chance = chance = random.Random(seed)
        self.count = chance.randrange(200, 3000)
        self.workers = [Worker(f"w{n}", chance.uniform(50, 200)) for n in range(chance.randint(1, 5))]
        illnesses = list(ILLNESSES)
        for worker in self.workers if all_ill else self.workers[1:]:
            if all_ill or chance.random() < 0.3:
                worker.illness = chance.choice(illnesses)
            if worker.illness is DeviceFaultError:  # on two GPUs, it cannot be told from a guilty unit
                illnesses.remove(DeviceFaultError)
        chance.shuffle(self.workers)
        self.guilty_item = chance.randrange(self.count) if guilty_item else -1
        # Fewer than the eight losses in a row that may fail a job.
        self.faults_at = sorted(chance.uniform(0.5, 10) for _ in range(chance.randint(0, 5)))
        self.now_at = 0.0
        self.life, self.health, self.numbers = LifeCycle(), DeviceHealth(), itertools.count()
        self.drivers, self.driver_address = [], None
        self.saved_spans, self.saved_record = [], pickle.dumps(FaultRecord())
        self.seen = Counter()

    def run(self):
        try:
            while not self.life.has_ended:
                self.now_at += TICK_S
                assert self.now_at < LIMIT_S, "the job hangs"
                self.disturb()
                for worker in self.workers:
                    self.work(worker)
                table = self.table()
                self.schedule(table)
                for driver in list(self.drivers):
                    self.drive(driver, table)
        except GpuQueueError as error:
            return error
        return None

    def disturb(self):
        while self.faults_at and self.faults_at[0] < self.now_at:
            del self.faults_at[0]
            driving = [worker for worker in self.workers if worker.address == self.driver_address]
            victim = self.chance.choice(self.chance.choice([driving or self.workers, self.workers]))
            fault = self.chance.choice(["kill", "freeze", "freeze", "kill all"])
            self.seen[fault] += 1
            if fault == "freeze":
                victim.frozen_until = self.now_at + self.chance.uniform(0.5, 3 * SILENCE_S)
                continue
            for worker in [victim] if fault == "kill" else self.workers:
                self.kill(worker)

    def kill(self, worker):
        worker.address, worker.restart_at, worker.frozen_until, worker.chunks = None, None, 0.0, []
        worker.back_at = self.now_at + self.chance.uniform(0.5, 4)

    def is_awake(self, worker):
        return worker.address is not None and self.now_at >= worker.frozen_until

    def work(self, worker):
        if worker.address is None and self.now_at >= worker.back_at:
            worker.address = f"{worker.name}:{next(self.numbers)}"
        if not self.is_awake(worker):
            return
        worker.heard_at = self.now_at
        if worker.restart_at is not None and self.now_at >= worker.restart_at:
            self.kill(worker)
            return
        is_guilty = any(
            chunk.span.start <= self.guilty_item < chunk.span.stop for _, chunk, *_ in worker.chunks
        )
        illness = worker.illness or (DeviceFaultError if is_guilty else None)
        if worker.chunks and (illness or worker.restart_at):
            is_ruined = worker.restart_at is not None
            if not is_ruined and issubclass(illness, DeviceFaultError):
                worker.restart_at = self.now_at + 1.0
            for driver, chunk, *_ in worker.chunks:
                driver.answers.append((chunk, "refused" if is_ruined else illness("it is ill")))
            worker.chunks = []
        for running in list(worker.chunks):
            running[2] -= worker.items_per_s * TICK_S / 2
            if running[2] <= 0:
                worker.chunks.remove(running)
                running[0].answers.append((running[1], running[3]))

    def table(self):
        alive = [worker for worker in self.workers if worker.address]
        since_at = max((worker.heard_at for worker in alive), default=0.0) - SILENCE_S
        return {
            worker.address: WorkerRow(
                AWAY if worker.restart_at else READY,
                "gpu",
                1,
                "",
                worker.name,
                self.health.is_resting(worker.name, self.now_at),
            )
            for worker in alive
            if worker.heard_at > since_at
        }

    def schedule(self, table):
        if self.driver_address and not self.life.must_replace_driver(self.driver_address, table, bool):
            return
        self.life.driver_lost(next(self.numbers))
        if error := self.life.why_not_to_start(table):
            raise error
        self.driver_address = place_driver(table, {}, self.health.failures)
        if self.driver_address:
            [worker] = [worker for worker in self.workers if worker.address == self.driver_address]
            self.life.driver_began(next(self.numbers))
            ledger, record = Ledger(self.count, self.saved_spans), pickle.loads(self.saved_record)
            rules = FaultRules(ledger, ChunkRules(), QueueOptions(), record)
            self.drivers.append(Driver(worker, worker.address, self.life.epoch, rules))
            self.seen["new driver"] += self.life.drivers > 1

    def drive(self, driver, table):
        if driver.worker.address != driver.address:
            self.drivers.remove(driver)
            return
        if not self.is_awake(driver.worker):
            return
        try:
            self.take_turn(driver, table)
        except GpuQueueError:
            if driver.epoch == self.life.epoch:
                raise
        is_done = driver.rules.chunks.ledger.is_complete
        if is_done or driver.worker.restart_at or self.now_at == TICK_S or self.chance.random() < 0.7:
            self.save(driver, is_done)

    def take_turn(self, driver, table):
        rules, workers = driver.rules, {worker.address: worker for worker in self.workers}
        if driver.table is None or (table != driver.table and self.chance.random() < 0.8):  # the table lags
            driver.table = table
            rules.follow(table, True, self.now_at)
        answers, driver.answers = driver.answers, []
        for chunk, answer in answers:
            if not rules.chunks.is_running(chunk):
                self.seen["late answer"] += 1
            elif answer == "refused":
                rules.refused(chunk, "ruined", self.now_at)
            elif isinstance(answer, Exception):
                rules.failed(chunk, answer, "ruined" * isinstance(answer, DeviceFaultError), self.now_at)
            elif rules.finished(chunk, chunk.span.items / 100, answer):
                driver.unsaved.append((chunk, answer))
        while not driver.worker.restart_at and (chunk := rules.next_chunk(self.now_at)):
            if chunk.worker in workers:
                workers[chunk.worker].chunks.append([driver, chunk, chunk.span.items, self.now_at])
        for decision in rules.take_decisions():
            self.seen[getattr(decision, "reason", type(decision).__name__)] += 1
            if isinstance(decision, SetAside):
                self.health.failed(decision.worker.partition(":")[0], decision.reason, self.now_at)
            elif isinstance(decision, Release) and (worker := workers.get(decision.chunk.worker)):
                worker.chunks = [running for running in worker.chunks if running[1] is not decision.chunk]
        rules.check(self.now_at)

    def save(self, driver, is_done):
        if not self.life.is_current(driver.epoch):
            self.seen["dismissed"] += 1
            self.drivers.remove(driver)
            return
        for chunk, started_at in driver.unsaved:
            self.saved_spans.append(chunk.span)
            self.life.progressed()
            self.health.succeeded(chunk.worker.partition(":")[0], started_at)
        driver.unsaved, self.saved_record = [], pickle.dumps(driver.rules.record)
        if is_done:
            self.life.end()
