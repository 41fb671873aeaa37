"""Debian's Docker, containerd and Podman, each alone in namespaces and state folders of its own.

They are unpacked and not installed, since installing them would start their daemons. They find no
kernel module to load and no AppArmor to add a profile to, and containerd is kept out of /opt.
"""
import os
import shutil

import pytest

from containers import container_host
from harness import STACKFUSE, folded, needs_root, run
from packages import CACHE, apt_download
from programs import CHAIN, OWN_PIDS, assert_whole, query

pytestmark = needs_root
PACKAGES = ("conmon", "containerd", "docker.io", "podman")

SCRIPT = """
mount --bind -o ro /proc/sys /proc/sys
for folder in /run /var/lib /var/cache /dev/shm /lib/modules /sys/kernel/security; do
    [ ! -d $folder ] || mount -t tmpfs none $folder
done
mkdir /run/etc /run/work
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work none /etc
rm -rf /etc/docker /etc/containers /etc/containerd
tar -C image -cf image.tar .
mkfifo orders
await() {{ until "$@" > /dev/null 2>&1; do sleep 0.1; done; }}
start_containerd() {{
    echo 'version = 2
          disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
         ' > settings.toml
    containerd -c settings.toml & await ctr version
}}
{start}
{run} /chain wait < orders > said &
container=$!
exec 3> orders
until grep -q ready said; do kill -0 $container; sleep 0.1; done
{stackfuse} record --container web --no-dwarf -F 499 -o stackfuse.db -- sh -c \
    'echo go >&3; until [ $(grep -c ready said) = 2 ]; do sleep 0.1; done'
"""
MANAGERS = {
    "docker": ("""start_containerd
                  dockerd --bridge none --iptables=false --ip-forward=false --storage-driver vfs \
                      --containerd /run/containerd/containerd.sock \
                      --cgroup-parent {cgroup}/docker --exec-opt native.cgroupdriver=cgroupfs &
                  await docker version; docker import image.tar shop/app:1""",
               "docker run -i --rm --network none --name web shop/app:1", "shop/app:1"),
    "containerd": ("start_containerd",
                   "ctr -n {name} run --cpu-shares 0 --rootfs $PWD/image web", None),
    "podman": ("""podman="podman --storage-driver vfs --cgroup-manager cgroupfs --runtime runc \
                      --events-backend none --conmon $(command -v conmon)"
                  mkdir /etc/containers
                  echo '{{"default": [{{"type": "insecureAcceptAnything"}}]}}' \
                      > /etc/containers/policy.json
                  $podman import image.tar shop/app:1""",
               "$podman run -i --rm --network none --pids-limit 0 --ulimit host "
               "--cgroup-parent {cgroup}/libpod_parent --name web shop/app:1",
               "localhost/shop/app:1"),
}


@pytest.fixture(scope="module")
def search_path(tmp_path_factory):
    folder = CACHE / "container-managers"
    if not folder.exists():
        downloads = tmp_path_factory.mktemp("packages")
        apt_download(*PACKAGES, cwd=downloads)
        partial = folder.with_name(f"{folder.name}.{os.getpid()}")
        partial.mkdir(parents=True)
        for package in downloads.glob("*.deb"):
            run("dpkg-deb", "-x", package, partial, timeout=600)
        partial.rename(folder)
    return f"{folder}/usr/bin:{folder}/usr/sbin:{os.environ['PATH']}"


@pytest.mark.parametrize("manager", MANAGERS)
def test_container_is_found_and_named(manager, search_path):
    start, command, image = MANAGERS[manager]
    os.mkdir("image")
    shutil.copy(CHAIN, "image")
    run("cp", "-L", "--parents", *(word for word in run("ldd", CHAIN).stdout.split()
                                   if word.startswith("/")), "image")
    with container_host() as host:
        words = {"cgroup": host.cgroup, "name": host.cgroup[1:]}
        script = SCRIPT.format(start=start.format(**words), run=command.format(**words),
                               stackfuse=STACKFUSE)
        run(*host.wrapper, *OWN_PIDS, "--net", "--ipc", "sh", "-ec", script, timeout=240,
            env={"PATH": search_path, "HOME": os.getcwd(), "TMPDIR": "/run"})
    assert_whole(folded("--container", "web"), "chain", "_start", "main", "leaf", least=30)
    assert query("SELECT name, image, runtime FROM containers") == [("web", image, manager)]
