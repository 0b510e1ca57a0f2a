"""Runs an installed release's pods as processes, from the commands, variables and secrets in the cluster.

Only what a node would supply is put in: each pod's own loopback address, the names of services, the folders
behind mounts, and the broker's token. PostgreSQL is set up as its image would do it.
"""

import http.client
import random
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from support.installation import COMMAND
from tallyworks.cli.local import postgres, programs
from tallyworks.cli.local.processes import wait_until

SERVICES = ("catalog", "metering", "backlog", "broker", "execution", "gateway")
# Two replicas, and the one that a rolling update adds.
PLACES = 3
START_S = 180


@dataclass
class Replica:
    address: str
    process: subprocess.Popen
    log: Path

    def get(self, path):
        """The status and text of its probes' answer. The status is 0 if nothing listens."""
        with suppress(OSError), closing(http.client.HTTPConnection(self.address, 7422, timeout=30)) as link:
            link.request("GET", path)
            answer = link.getresponse()
            return answer.status, answer.read().decode()
        return 0, ""

    def await_ready(self):
        in_time = wait_until(
            lambda: self.process.poll() is not None or self.get("/readyz")[0] == 200, START_S
        )
        assert in_time and self.process.poll() is None, self.log.read_text()[-3000:]  # noqa: PT018


class Release:
    def __init__(self, cluster, namespace, listener):
        self.cluster, self.namespace, self.listener = cluster, namespace, listener
        self.folder = cluster.folder / f"{namespace}-pods"
        self.folder.mkdir()
        network = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
        self.addresses = {
            name: [f"{network}.{10 * number + place}" for place in range(PLACES)]
            for number, name in enumerate((*SERVICES, "postgres", "nats"), 1)
        }
        self.replicas = {name: [] for name in self.addresses}
        self.started = []

    @property
    def workloads(self):
        return {
            each["metadata"]["name"].removeprefix("tw-"): each["spec"]
            for kind in ("deployments", "statefulsets")
            for each in self.cluster.items(self.namespace, kind, "/apis/apps/v1")
        }

    def __enter__(self):
        threading.Thread(target=self._balance, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.stop_all()

    def stop_all(self):
        for replica in self.started:
            replica.process.send_signal(signal.SIGQUIT if "postgres" in replica.log.name else signal.SIGKILL)
            replica.process.wait()

    def start_all(self):
        for name, workload in self.workloads.items():
            self.replicas[name] = self.replicas[name] or [
                self.start(name) for _ in range(workload["replicas"])
            ]
        self.await_ready()

    def await_ready(self):
        for name in SERVICES:
            for replica in self.replicas[name]:
                replica.await_ready()

    def roll(self, name):
        """As a Deployment does: a new pod is ready before an old one is told to stop."""
        for old in list(self.replicas[name]):
            new = self.start(name)
            new.await_ready()
            self.replicas[name] = [new, *(each for each in self.replicas[name] if each is not old)]
            old.process.terminate()
            # Far less than it is allowed, so that a stream which holds it up is noticed.
            assert old.process.wait(100) == 0

    def exec(self, name, *arguments, **options):
        """As `kubectl exec` would run `tallyworks` there, where pg_dump is of the server's version."""
        _, variables = self._placed(name, self.addresses[name][0])
        variables["PATH"] = f"{programs.obtain(programs.POSTGRES).parent}:{variables['PATH']}"
        return subprocess.run([COMMAND, *arguments], env=variables, cwd="/", capture_output=True, **options)

    def _placed(self, name, address):
        """Its container's command and variables."""
        pod = self.workloads[name]["template"]["spec"]
        (container,) = pod["containers"]
        mounts = {
            mount["mountPath"]: self._volume(name, pod, mount["name"]) for mount in container["volumeMounts"]
        }

        def placed(text):
            mount = next((path for path in mounts if f"{text}/".startswith(f"{path}/")), None)
            if mount and not Path(text).is_relative_to(self.cluster.folder):
                return f"{mounts[mount]}{text.removeprefix(mount)}"
            for other, addresses in self.addresses.items():
                host = f"tw-{other}.{self.namespace}.svc"
                text = text.replace(
                    f"dns:///{host}:7421", "ipv4:" + ",".join(f"{each}:7421" for each in addresses)
                )
                text = text.replace(host, addresses[0])
            return text.replace("0.0.0.0", address)

        variables = {key: placed(value) for key, value in self._variables(container, address).items()}
        if pod["automountServiceAccountToken"]:
            kubeconfig = self.cluster.kubeconfig_of(self.namespace, pod["serviceAccountName"])
            variables["TALLYWORKS_KUBERNETES_CONFIG"] = str(kubeconfig)
        command = map(placed, container.get("command") or container["args"])
        return command, variables | {"PATH": "/usr/bin:/bin"}

    def start(self, name):
        taken = {each.address for each in self.started if each.process.poll() is None}
        address = next(each for each in self.addresses[name] if each not in taken)
        (program, *arguments), variables = self._placed(name, address)
        if name == "postgres":
            binary, data = programs.obtain(programs.POSTGRES), Path(variables["PGDATA"])
            postgres.prepare(binary, data, variables["POSTGRES_PASSWORD"], durable=False)
            own = {"listen_addresses": address, "unix_socket_directories": "", "fsync": "off"}
            command = [*postgres.command(binary, data, own), *arguments]
        else:
            found = {"python": sys.executable, "nats-server": programs.obtain(programs.NATS)}
            command = [found[program], *arguments]
        log = self.folder / f"{name}-{len(self.started)}.log"
        with log.open("wb") as out:
            process = subprocess.Popen(command, env=variables, cwd="/", stdout=out, stderr=out)
        self.started.append(Replica(address, process, log))
        if name == "nats":
            assert wait_until(lambda: "Server is ready" in log.read_text(), START_S), log.read_text()
        return self.started[-1]

    def _variables(self, container, address):
        variables, secret = {}, self.cluster.secret(self.namespace, "tw-secrets")
        for each in container["env"]:
            source = each.get("valueFrom", {})
            if "fieldRef" in source:
                variables[each["name"]] = {"status.podIP": address}[source["fieldRef"]["fieldPath"]]
            elif reference := source.get("secretKeyRef"):
                assert reference["name"] == "tw-secrets"
                if reference["key"] in secret or not reference["optional"]:
                    variables[each["name"]] = secret[reference["key"]]
            else:
                variables[each["name"]] = re.sub(
                    r"\$\((\w+)\)", lambda used: variables[used[1]], each["value"]
                )
        return variables

    def _volume(self, owner, pod, name):
        volume = next((each for each in pod.get("volumes", ()) if each["name"] == name), {})
        folder = self.folder / f"{owner}-{name}-{len(self.started) if 'emptyDir' in volume else 'kept'}"
        folder.mkdir(exist_ok=True)
        if source := volume.get("secret"):
            for file, text in self.cluster.secret(self.namespace, source["secretName"]).items():
                (folder / file).write_text(text)
        if source := volume.get("configMap"):
            found = self.cluster.ask(f"/api/v1/namespaces/{self.namespace}/configmaps/{source['name']}")
            for file, text in found["data"].items():
                (folder / file).write_text(text)
        return folder

    def _balance(self):
        """The gateway's Service."""
        with suppress(OSError):
            while True:
                threading.Thread(target=self._forward, args=self.listener.accept()[:1], daemon=True).start()

    def _forward(self, near):
        target = (random.choice(self.replicas["gateway"]).address, 7420)
        with suppress(OSError), near, socket.create_connection(target) as far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if source is near else near).sendall(data)
