"""Hosts on one machine, each with its own address, processes, home, /tmp and sshd. No route leads out."""

import re
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil

from rllib_parse.utils.files import cache_folder

LAPTOP, HOME, SHARED = "10.77.0.1", "/mnt/home", "/mnt/shared"  # The last two as a host sees them.
BOOT = f"""
set -e
mount --bind "$1" /mnt
mount --bind "$2" {SHARED}
mount --bind /mnt/tmp /tmp
mount --bind /mnt/hosts /etc/hosts
mount --bind /mnt/passwd /etc/passwd
mount -t tmpfs none /run
mkdir /run/sshd
hostname "$3"
until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip address add "$4/24" dev eth0
ip link set eth0 up
ip link set lo up
"$5" -D -e -f /mnt/sshd_config 2>/mnt/sshd.log &
wait
"""


def wait_for(condition, seconds, interval=2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(interval)
    return result


def _ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def make_network(folder):
    """A bridge for the hosts, a folder that they share, and the user's key."""
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"], (
        "use tools/isolated"
    )
    for command in ("link add lab type bridge", f"address add {LAPTOP}/24 dev lab", "link set lab up"):
        _ip(command)
    (folder / "shared").mkdir()
    _make_key(folder / "user_key")


def _make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)


class Host:
    def __init__(self, folder, number):
        name, self.address = f"host{number}", f"10.77.0.{10 + number}"
        self.disk = folder / name
        self.home = self.disk / "home"
        for part in ("home", "shared", "tmp"):
            (self.disk / part).mkdir(parents=True)
        # With no route out, Ray finds its address from the host's name.
        (self.disk / "hosts").write_text(f"127.0.0.1 localhost\n{self.address} {name}\n")
        users = re.sub(r"(?m)^(root(:[^:]*){4}):[^:]*", rf"\1:{HOME}", Path("/etc/passwd").read_text())
        (self.disk / "passwd").write_text(users)
        self._lend_dependencies()
        self._configure_sshd(folder / "user_key.pub")
        namespaces = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        arguments = [self.disk, folder / "shared", name, self.address, shutil.which("sshd", path="/usr/sbin")]
        self.process = subprocess.Popen([*namespaces, "bash", "-c", BOOT, "boot", *arguments])
        wait_for(psutil.Process(self.process.pid).children, 20)
        _ip(f"link add {name} master lab up type veth peer name eth0 netns {self.process.pid}")

    def _lend_dependencies(self):
        """With no network, the host borrows this environment's. The project itself it installs."""
        environment = self.home / "rllib-parse-env"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
        packages = next(environment.glob("lib/*/site-packages"))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        (environment / "bin/ray").write_text(
            f"#!{HOME}/rllib-parse-env/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"
        )
        (environment / "bin/ray").chmod(0o755)

    def _configure_sshd(self, user_key):
        _make_key(self.disk / "host_key")
        shutil.copy(user_key, self.disk / "user_key.pub")
        settings = f"PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 RLLIB_PARSE_CACHE={cache_folder()}"
        (self.disk / "sshd_config").write_text(f"""
            HostKey /mnt/host_key
            AuthorizedKeysFile /mnt/user_key.pub
            PidFile none
            StrictModes no
            PasswordAuthentication no
            SetEnv {settings}
        """)

    def runs(self, name):
        """Whether a process on it has a title that begins so."""
        for process in psutil.Process(self.process.pid).children(recursive=True):
            words = process.as_dict(["cmdline"])["cmdline"] if process.is_running() else None
            if words and Path(words[0]).name.startswith(name):
                return True
        return False

    def switch_off(self):
        self.process.kill()
        self.process.wait()
