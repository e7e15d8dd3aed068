"""A real one-node Slurm and a real sshd, on loopback, with all their state in one folder."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

# As on a login node, the job's processes cannot be seen from in here.
LOGIN_NODE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]

SLURM_SETTINGS = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={0}
SlurmdPort={1}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
AuthInfo=socket={folder}/munge.sock,cred_expire=10
ReturnToService=2
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=gpu Nodes=node1 Default=YES MaxTime=INFINITE State=UP
"""
SSHD_SETTINGS = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
MaxStartups 100
SetEnv PATH={path} SLURM_CONF=/dev/null
"""
SSH_SETTINGS = """\
Host node*
  HostName 127.0.0.1
  Port {port}
  HostKeyAlias node
  IdentityFile {folder}/user
  UserKnownHostsFile {folder}/known_hosts
Host stranger
  HostName 127.0.0.1
  Port {port}
  UserKnownHostsFile /dev/null
"""


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Servers:
    def __init__(self):
        # A socket's path must be short.
        self._folder = tempfile.TemporaryDirectory(prefix="cluster-", dir="/tmp")
        self.folder = Path(self._folder.name)
        self.folder.chmod(0o755)
        self.env = {}
        self.processes = []

    def serve(self, *command):
        with (self.folder / "log").open("ab") as log:
            options = {"stdout": log, "stderr": log, "env": {**os.environ, **self.env}}
            self.processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, **options))

    def run(self, *command, check=True, **options):
        env = {**os.environ, **self.env}
        words = list(map(str, command))
        result = subprocess.run(
            words, capture_output=True, text=True, env=env, check=False, **options
        )
        assert not (check and result.returncode), result.stderr
        return result.stdout.strip()

    def wait(self, condition, seconds=120):
        return wait_until(condition, seconds, lambda: (self.folder / "log").read_text()[-3000:])

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        self._folder.cleanup()


class Slurm(Servers):
    def __init__(self):
        super().__init__()
        folder = self.folder
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        (folder / "slurm.conf").write_text(SLURM_SETTINGS.format(*free_ports(2), folder=folder))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        self.run("/usr/sbin/mungekey", "-c", "-k", folder / "munge.key")
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.serve("/usr/sbin/munged", "-F", "-f", f"--socket={folder}/munge.sock", *files)
        self.wait((folder / "munge.sock").exists)
        self.serve("/usr/sbin/slurmctld", "-D")
        self.serve("/usr/sbin/slurmd", "-D", "-N", "node1")
        self.wait(lambda: self.run("sinfo", "-h", "-o", "%t", check=False) == "idle")

    def submit(self, folder, script, *options):
        (folder / "job.sh").write_text(f"#!/bin/bash\n{script}\n")
        return self.run("sbatch", "--parsable", *options, "job.sh", cwd=folder)

    def state(self, job):
        return self.run("squeue", "-h", "--states=all", "-j", job, "-o", "%T")

    def wait_for(self, job, state):
        self.wait(lambda: self.state(job) == state, seconds=240)

    def close(self):
        self.run("scancel", "--me")
        self.wait(lambda: not self.run("squeue", "-h"))
        super().close()


class Sshd(Servers):
    def __init__(self):
        super().__init__()
        folder = self.folder
        (self.port,) = free_ports(1)
        for key in ("host", "user"):
            self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        path = f"{Path(RLWATCH).parent}:/usr/bin:/bin"
        values = {"port": self.port, "folder": folder, "path": path}
        (folder / "sshd_config").write_text(SSHD_SETTINGS.format(**values))
        (folder / "ssh_config").write_text(SSH_SETTINGS.format(**values))
        (folder / "known_hosts").write_text(f"node {(folder / 'host.pub').read_text()}")
        self.env = {"RLWATCH_SSH": shlex.join(["ssh", "-F", str(folder / "ssh_config")])}
        os.makedirs("/run/sshd", exist_ok=True)
        self.listen()

    def listen(self):
        self.serve("/usr/sbin/sshd", "-D", "-e", "-f", self.folder / "sshd_config")
        ssh = shlex.split(self.env["RLWATCH_SSH"])
        self.wait(lambda: self.run(*ssh, "node1", "echo up", check=False) == "up")


def python(script):
    return f"{sys.executable} -u {script}"
