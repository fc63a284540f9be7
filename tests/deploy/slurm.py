"""A real Slurm of two nodes, each with four make-believe GPUs, on this machine's loopback address."""

import ipaddress
import os
import re
import socket
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.deploy.support import activated, free_ports, need, run, wait_until

NODES = ("n1", "n2")

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SlurmUser=root
MailProg=/bin/true
MpiDefault=none
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SelectType=select/cons_tres
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=32768 Gres=gpu:4
NodeName=n1 NodeHostname={host} NodeAddr={address} Port={ports[1]}
NodeName=n2 NodeHostname={host} NodeAddr={address} Port={ports[2]}
PartitionName=all Nodes=n1,n2 Default=YES
"""


class Slurm:
    def __init__(self, environment):
        self.environment = environment

    def __call__(self, *words, cwd=None, **variables):
        return run(*words, cwd=cwd, env={**self.environment, **variables}).strip()

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S*)", self("scontrol", "show", "job", job))[1]

    def wait_for_end(self, job):
        """The job's exit status."""
        wait_until(lambda: self.field(job, "JobState") in ("COMPLETED", "FAILED", "CANCELLED"))
        return int(self.field(job, "ExitCode").partition(":")[0])

    def hasten(self, job):
        """Slurm holds a requeued job back for two minutes."""
        wait_until(lambda: self.field(job, "JobState") == "PENDING")
        self("scontrol", "update", f"JobId={job}", "StartTime=now+1")

    def cancel_all(self):
        self("scancel", "--partition=all")
        wait_until(lambda: not self("squeue", "--noheader"))


@contextmanager
def started_slurm(folder):
    need("slurmctld", "slurmd", "sbatch", "openssl", "c++")
    if os.geteuid() != 0:
        pytest.skip("needs root to start Slurm's daemons")
    host, address = _loopback_host()
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(host=host, address=address, ports=free_ports(3), folder=folder)
    )
    gpus = (f"Name=gpu File=/dev/{name}\n" for name in ("zero", "full", "random", "urandom"))
    (folder / "gres.conf").write_text("".join(gpus))
    # Nothing of a Slurm job that these tests may be running in.
    environment = {k: v for k, v in activated().items() if not k.startswith(("SLURM", "SBATCH", "SRUN"))}
    slurm = Slurm(environment | {"SLURM_CONF": str(folder / "slurm.conf")})
    commands = [["slurmctld", "-D"], *(["slurmd", "-D", "-N", node] for node in NODES)]
    daemons = [psutil.Popen(words, env=slurm.environment, stderr=subprocess.DEVNULL) for words in commands]
    try:
        wait_until(lambda: slurm("sinfo", "--noheader", "--format=%D %T") == f"{len(NODES)} idle")
        yield slurm
    finally:
        for daemon in daemons:
            with suppress(psutil.NoSuchProcess):
                daemon.terminate()
        psutil.wait_procs(daemons)


def _loopback_host():
    """This Slurm trusts whoever reaches it, and listens where the host's name points."""
    host = socket.gethostname().partition(".")[0]
    with suppress(socket.gaierror):
        addresses = {socket.gethostbyname(name) for name in (host, socket.gethostname())}
        if len(addresses) == 1 and ipaddress.ip_address(address := addresses.pop()).is_loopback:
            return host, address
    pytest.skip(f"needs the host name {host} to resolve to a loopback address")
