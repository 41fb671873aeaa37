"""What the files in tools/packaging say."""
import re

import yaml

from harness import ROOT

UNIT = ROOT / "tools/packaging/stackfuse-agent.service"


def pod():
    documents = yaml.safe_load_all((UNIT.parent / "daemonset.yaml").read_text())
    [daemon_set] = (each for each in documents if each["kind"] == "DaemonSet")
    return daemon_set["spec"]["template"]["spec"]


def unit_setting(name):
    return " ".join(re.findall(rf"^{name}=(.*)", UNIT.read_text(), re.M)).split()


CAPABILITIES = [name.removeprefix("CAP_") for name in unit_setting("CapabilityBoundingSet")]
# The set that the unit's comment offers, without SYS_ADMIN.
NARROW = re.findall(r"CAP_(\w+)", re.search(r"^# +CAP_.*", UNIT.read_text(), re.M)[0]) + [
    name for name in CAPABILITIES if name != "SYS_ADMIN"]


def with_only(capabilities):
    """A command's first words, as root."""
    wanted = "".join(f",+{name.lower()}" for name in capabilities)
    return "setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{wanted}"
