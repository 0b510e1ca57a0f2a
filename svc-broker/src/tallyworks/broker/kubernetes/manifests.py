"""What a sandbox is in the cluster: a claim for its files, and a pod while it runs."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tallyworks.broker import environment
from tallyworks.broker.kubernetes.cluster import CONTAINER, Object, Options
from tallyworks.broker.shells.image import FOLDERS
from tallyworks.v1.backlog_pb2 import SandboxSpec

# Labels. The chart's network policies select by NETWORK.
INSTALLATION, BOX, NETWORK = "tallyworks/installation", "tallyworks/box", "tallyworks/network"
# Annotations.
SANDBOX, DIGEST, CHECKED = "tallyworks/sandbox", "tallyworks/digest", "tallyworks/checked"
PROCESSES = "tallyworks/processes"

MARKS = "/run/commands"
# Process 1 collects orphans, and otherwise waits to be told to end.
IDLE = "trap exit TERM; exec 3<> <(:); while :; do read -ru 3; done"
REQUESTED_MIB = 256
# A pod cannot ask for a limit on processes, and RLIMIT_NPROC counts a user's on the whole node. So each
# sandbox has a user of its own, below the 65,536 ids of a node that is itself in a user namespace.
USERS = range(20_000, 60_000)

Network = Literal["none", "egress", "control"]


def digest(text: str) -> str:
    """Fits any name or label."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Manifests:
    options: Options
    installation: str

    def name(self, sandbox_id: str) -> str:
        return f"box-{digest(f'{self.installation}/{sandbox_id}')}"

    def _metadata(self, sandbox_id: str) -> Object:
        name = self.name(sandbox_id)
        labels = {INSTALLATION: self.installation, BOX: name}
        return {"name": name, "labels": labels, "annotations": {SANDBOX: sandbox_id}}

    def claim(self, sandbox_id: str) -> Object:
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": self.options.storage_class,
            "resources": {"requests": {"storage": self.options.storage_size}},
        }
        return {"metadata": self._metadata(sandbox_id), "spec": spec}

    def pod(self, sandbox_id: str, spec: SandboxSpec, network: Network) -> Object:
        metadata = self._metadata(sandbox_id)
        user = USERS[int(digest(metadata["name"]), 16) % len(USERS)]
        common = {
            "image": spec.image,
            "resources": {
                "limits": {"cpu": str(spec.cpus), "memory": f"{spec.memory_mib}Mi"},
                "requests": {"cpu": "100m", "memory": f"{min(spec.memory_mib, REQUESTED_MIB)}Mi"},
            },
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        # Folders that the kubelet made would belong to root, and git refuses to work in those.
        folders = {
            "name": "folders",
            "command": ["mkdir", "-p", *(f"/files/{name}" for name in FOLDERS.values())],
            "volumeMounts": [{"name": "files", "mountPath": "/files"}],
        }
        sandbox = {
            "name": CONTAINER,
            "command": ["bash", "-c", IDLE],
            "workingDir": "/",
            "env": _variables(egress=network == "egress"),
            "volumeMounts": [
                *({"name": "files", "mountPath": path, "subPath": name} for path, name in FOLDERS.items()),
                {"name": "memory", "mountPath": "/dev/shm"},
                {"name": "marks", "mountPath": MARKS},
            ],
        }
        files = {"persistentVolumeClaim": {"claimName": metadata["name"]}}
        memory = {"medium": "Memory", "sizeLimit": str(environment.SHARED_MEMORY_BYTES)}
        made = {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "hostname": "sandbox",
            "runtimeClassName": self.options.runtime_class,
            "nodeSelector": self.options.node_selector,
            "tolerations": self.options.tolerations,
            "imagePullSecrets": [{"name": name} for name in self.options.pull_secrets],
            "securityContext": {
                "runAsNonRoot": True,
                **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), user),
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "initContainers": [common | folders],
            "containers": [common | sandbox],
            "volumes": [
                {"name": "files", **({"emptyDir": {}} if network == "control" else files)},
                {"name": "memory", "emptyDir": memory},
                {"name": "marks", "emptyDir": {"sizeLimit": "1Gi"}},
            ],
        }
        metadata["labels"][NETWORK] = network
        metadata["annotations"][PROCESSES] = str(spec.processes)
        metadata["annotations"][DIGEST] = digest(json.dumps([network, spec.processes, made]))
        return {"metadata": metadata, "spec": made}

    def setup_pod(self, main: Object, timeout_s: float) -> Object:
        """A running pod's twin with egress, on the node where its volume is attached."""
        notes = main["metadata"]["annotations"]
        twin = self.pod(notes[SANDBOX], SandboxSpec(processes=int(notes[PROCESSES])), "egress")
        twin["metadata"]["name"] += "-setup"
        (model,) = (each for each in main["spec"]["containers"] if each["name"] == CONTAINER)
        for container in (*twin["spec"]["initContainers"], *twin["spec"]["containers"]):
            container |= {"image": model["image"], "resources": model["resources"]}
        node = {"key": "metadata.name", "operator": "In", "values": [main["spec"]["nodeName"]]}
        required = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": [node]}]}
        }
        # The deadline ends its egress even if no broker is left to do so.
        twin["spec"] |= {"affinity": {"nodeAffinity": required}, "activeDeadlineSeconds": round(timeout_s)}
        return twin


def _variables(*, egress: bool) -> list[Object]:
    settings = environment.machine_settings(os.environ, Path.home())
    variables = environment.FIXED | environment.package_indexes(settings)
    if egress:
        variables |= environment.proxies(settings)
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in variables.items()]
