"""A real Kubernetes control plane on loopback, and Helm. Both use only the kubeconfig written here."""

import base64
import json
import os
import secrets
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tallyworks.cli.local import programs
from tallyworks.cli.local.processes import wait_until
from tallyworks.cli.local.system import LOOPBACK, free_port

CHART = Path(__file__).parents[2] / "deploy/helm"
IMAGE = "localhost/tallyworks:test"
CONTROLLERS = "serviceaccount,pvc-protection,deployment,replicaset,statefulset"
ISOLATED = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]

HELM = programs.Program("helm", "Helm", ("kubernetes-helm 4.*",), lambda _: True, "helm-4")
CONTROL_PLANE = programs.Program(
    "kube-apiserver",
    "Kubernetes' control plane",
    ("kubernetes-server 1.*", "etcd 3.*"),
    lambda binary: all(binary.with_name(name).exists() for name in ("etcd", "kube-controller-manager")),
    "kubernetes-1",
)


def helm(*arguments, values=None, kubeconfig=os.devnull):
    with tempfile.TemporaryDirectory() as home:
        command = [programs.obtain(HELM), *map(str, arguments), *(["--values", "-"] if values else [])]
        variables = {"HOME": home, "KUBECONFIG": str(kubeconfig)}
        return subprocess.run(
            command, input=json.dumps(values), env=variables, capture_output=True, text=True
        )


@contextmanager
def process(command, log, **options):
    with log.open("ab") as out, subprocess.Popen(command, stdout=out, stderr=out, **options) as started:
        try:
            yield started
        finally:
            started.kill()


@dataclass
class Pods:
    namespace: str
    node: Path
    kubeconfig: Path

    def variables(self):
        """For one more broker."""
        return {
            "TALLYWORKS_SANDBOX": "kubernetes",
            "TALLYWORKS_KUBERNETES_CONFIG": str(self.kubeconfig),
            "TALLYWORKS_KUBERNETES_NAMESPACE": self.namespace,
            "TALLYWORKS_KUBERNETES_CANARY_ADDRESS": f"{LOOPBACK}:{free_port()}",
        }


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.url = f"https://{LOOPBACK}:{free_port()}"
        self.token = secrets.token_hex(16)
        self.authority = folder / "certificates/apiserver.crt"
        self.kubeconfig = self.write_kubeconfig("admin", self.token)

    def write_kubeconfig(self, name, token):
        place = {"server": self.url, "certificate-authority": str(self.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": place}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        return self.folder / f"{name}.yaml"

    def kubeconfig_of(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.write_kubeconfig(account, self.ask(path, {"spec": {}})["status"]["token"])

    def ask(self, path, body=None, method=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.authority))
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting).open(request) as answer:
            return json.load(answer) if "json" in answer.headers["Content-Type"] else answer.read()

    def items(self, namespace, kind, group="/api/v1"):
        return self.ask(f"{group}/namespaces/{namespace}/{kind}")["items"]

    def secret(self, namespace, name):
        data = self.ask(f"/api/v1/namespaces/{namespace}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def helm(self, namespace, *arguments, values=None):
        return helm(*arguments, "--namespace", namespace, values=values, kubeconfig=self.kubeconfig)

    def install(self, namespace, own_secrets=(), **values):
        """The release `tw`, in a new namespace that takes only `restricted` pods. Returns the sandboxes'."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.ask("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
        for name, data in dict(own_secrets).items():
            self.ask(
                f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": name}, "stringData": data}
            )
        done = self.helm(namespace, "install", "tw", CHART, values={"image": IMAGE, **values})
        assert done.returncode == 0, done.stderr
        sandboxes = f"{namespace}-tw-sandboxes"
        assert wait_until(lambda: self.items(sandboxes, "serviceaccounts"), 180), self.log()
        return sandboxes

    def log(self):
        return (self.folder / "log").read_text()[-3000:]

    def is_up(self):
        """The controller manager exits unless the API server is healthy within 10 s of its own start."""
        try:
            return self.ask("/healthz") and self.ask("/api/v1/namespaces/kube-system")
        except OSError:
            return False

    @contextmanager
    def node(self, namespace):
        """Runs that namespace's pods. Yields its folder; see `kubelet.py`."""
        if os.geteuid() or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
            pytest.skip("The stand-in for a node needs root, and namespaces")
        folder = self.folder / namespace
        folder.mkdir()
        script, bubblewrap = Path(__file__).with_name("kubelet.py"), programs.obtain(programs.BUBBLEWRAP)
        command = [*ISOLATED, sys.executable, "-P", script, self.kubeconfig, namespace, folder, bubblewrap]
        with process(command, folder / "log"):
            yield folder


@contextmanager
def control_plane():
    apiserver = programs.obtain(CONTROL_PLANE)
    with tempfile.TemporaryDirectory(prefix="tallyworks-cluster-") as name, ExitStack() as running:
        folder = Path(name)
        cluster, log, key = Cluster(folder), folder / "log", folder / "accounts.key"
        (folder / "tokens").write_text(f"{cluster.token},admin,admin,system:masters\n")
        plain = (serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        key.write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(serialization.Encoding.PEM, *plain)
        )

        def start(program, **flags):
            options = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            command = [apiserver.with_name(program), *options]
            return running.enter_context(process(command, log, env={"GOGC": "400"}, cwd=folder))

        store, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        start(
            "etcd",
            listen_client_urls=store,
            advertise_client_urls=store,
            listen_peer_urls=peer,
            unsafe_no_fsync="true",
        )
        api = start(
            "kube-apiserver",
            etcd_servers=store,
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            secure_port=cluster.url.rpartition(":")[2],
            cert_dir=cluster.authority.parent,
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.96.0.0/16",
            service_account_issuer="test",
            service_account_key_file=key,
            service_account_signing_key_file=key,
        )
        wait_until(lambda: api.poll() is not None or cluster.is_up(), 180)
        assert cluster.is_up(), cluster.log()
        start(
            "kube-controller-manager",
            kubeconfig=cluster.kubeconfig,
            controllers=CONTROLLERS,
            leader_elect="false",
            secure_port=0,
        )
        yield cluster
