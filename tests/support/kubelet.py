"""A stand-in for a node: `kubelet.py KUBECONFIG NAMESPACE FOLDER BWRAP`.

It runs that namespace's pods under bubblewrap, with this machine's /usr for any image, and serves the
kubelet's exec protocol to the real API server. It applies no limits. It reads no network policy either: a pod
has no network, unless it is the broker's control or a file in FOLDER says otherwise. With the file `starved`,
a container that ends is reported as killed for memory.
"""

import asyncio
import fcntl
import json
import os
import pty
import re
import signal
import socket
import ssl
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

PATH = "/usr/bin:/bin:/usr/sbin"


class Node:
    def __init__(self, api, namespace, folder, bubblewrap):
        self.api, self.name, self.folder, self.bubblewrap = api, namespace, Path(folder), bubblewrap
        self.base = f"/api/v1/namespaces/{namespace}"
        self.seen, self.running, self.reports = set(), {}, set()

    async def ask(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        async with self.api.request(method, path, json=body, headers={"Content-Type": kind}) as answer:
            return await answer.json()

    async def attend(self, port):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        await self.ask("POST", "/api/v1/nodes", {"metadata": {"name": self.name}, "status": status})
        while True:
            async with self.api.get(f"{self.base}/pods?watch=true&resourceVersion=0") as events:
                async for line in events.content:
                    if (event := json.loads(line))["type"] != "ERROR":
                        await self.reconcile(event["object"])

    async def reconcile(self, pod):
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        path = f"{self.base}/pods/{name}"
        if "deletionTimestamp" in pod["metadata"]:
            if started := self.running.pop(name, None):
                with suppress(ProcessLookupError):
                    os.kill(started["pid"], signal.SIGKILL)
                started["process"].wait()
            await self.ask("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
        elif uid not in self.seen:
            self.seen.add(uid)
            await self.ask(
                "POST", f"{path}/binding", {"metadata": {"name": name}, "target": {"name": self.name}}
            )
            await self.ask("PATCH", f"{path}/status", {"status": await self.start(pod)})
            if name in self.running:
                self.reports.add(
                    asyncio.create_task(self.report_end(name, uid, self.running[name]["process"]))
                )

    async def report_end(self, name, uid, process):
        while process.poll() is None:
            await asyncio.sleep(0.2)
        ended = {"exitCode": 137, "reason": "OOMKilled" if (self.folder / "starved").exists() else "Error"}
        status = {
            "phase": "Failed",
            "containerStatuses": [{"name": "sandbox", "state": {"terminated": ended}}],
        }
        await self.ask(
            "PATCH", f"{self.base}/pods/{name}/status", {"metadata": {"uid": uid}, "status": status}
        )

    async def start(self, pod):
        (container,) = pod["spec"]["containers"]
        if "missing" in container["image"]:
            waiting = {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}
            return {"containerStatuses": [{"name": container["name"], "state": {"waiting": waiting}}]}
        user, volumes = pod["spec"]["securityContext"]["runAsUser"], {}
        for volume in pod["spec"]["volumes"]:
            folder = self.folder / f"{pod['metadata']['uid']}-{volume['name']}"
            if claim := volume.get("persistentVolumeClaim"):
                found = await self.ask("GET", f"{self.base}/persistentvolumeclaims/{claim['claimName']}")
                folder = self.folder / found["metadata"]["uid"]
            folder.mkdir(exist_ok=True)
            folder.chmod(0o777)
            volumes[volume["name"]] = folder
        is_control = pod["metadata"]["labels"]["tallyworks/network"] == "control"
        is_open = (self.folder / "unenforced").exists() or (
            is_control and not (self.folder / "walled").exists()
        )

        def become(each):
            variables = [f"{one['name']}={one['value']}" for one in each.get("env", ())]
            drop = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"]
            return [*drop, "env", "-i", f"PATH={PATH}", *variables]

        def command(each, *options):
            words = [self.bubblewrap, *options, "--unshare-pid", "--as-pid-1", "--cap-add", "ALL"]
            words += ["--proc", "/proc", "--dev", "/dev", "--dir", "/run", *["--unshare-net"] * (not is_open)]
            for system in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"):
                words += ["--dir", Path(system).parent, "--ro-bind-try", system, system]
            for mount in each["volumeMounts"]:
                source = volumes[mount["name"]] / mount.get("subPath", "")
                words += ["--dir", Path(mount["mountPath"]).parent, "--bind", source, mount["mountPath"]]
            return [*words, "--chdir", "/", *become(each), *each["command"]]

        for each in pod["spec"]["initContainers"]:
            subprocess.run(command(each), check=True)
        process = subprocess.Popen(command(container, "--info-fd", "1"), stdout=subprocess.PIPE)
        while not (found := re.search(rb'"child-pid": (\d+)', line := process.stdout.readline())):
            assert line
        while Path(f"/proc/{int(found[1])}/comm").read_text() != "bash\n":
            await asyncio.sleep(0.005)
        self.running[pod["metadata"]["name"]] = {
            "process": process,
            "pid": int(found[1]),
            "as": become(container),
        }
        return {"phase": "Running"}

    async def execute(self, request):
        if not (pod := self.running.get(request.match_info["pod"])):
            raise web.HTTPNotFound
        channel = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await channel.prepare(request)
        enter = ["nsenter", f"--target={pod['pid']}", "--mount", "--pid", "--net", "--root", "--wd"]
        tty = "tty" in request.query
        command = [*enter, "setsid", *["--ctty"] * tty, *pod["as"], *request.query.getall("command")]
        if tty:
            master, inner = pty.openpty()
            process = await asyncio.create_subprocess_exec(*command, stdin=inner, stdout=inner, stderr=inner)
            os.close(inner)
            outputs = [asyncio.StreamReader()]
            reading = asyncio.StreamReaderProtocol(outputs[0])
            await asyncio.get_running_loop().connect_read_pipe(lambda: reading, os.fdopen(master, "rb", 0))
        else:
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = await asyncio.create_subprocess_exec(*command, **pipes)
            outputs = [process.stdout, process.stderr]

        async def relay(number, output):
            with suppress(OSError):
                while data := await output.read(32768):
                    await channel.send_bytes(bytes([number]) + data)

        async def finish():
            await asyncio.gather(*(relay(*each) for each in enumerate(outputs, 1)))
            code = await process.wait()
            causes = [{"reason": "ExitCode", "message": str(code if code > 0 else 128 - code)}]
            failure = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}
            with suppress(OSError):
                await channel.send_bytes(
                    b"\3" + json.dumps(failure if code else {"status": "Success"}).encode()
                )
            await channel.close()

        await channel.send_bytes(b"\1")
        finishing = asyncio.create_task(finish())
        with suppress(OSError):
            async for message in channel:
                if message.data[0] == 4:
                    size = json.loads(message.data[1:])
                    fcntl.ioctl(
                        master, termios.TIOCSWINSZ, struct.pack("4H", size["Height"], size["Width"], 0, 0)
                    )
                elif tty:
                    os.write(master, message.data[1:])
                else:
                    process.stdin.write(message.data[1:])
                    await process.stdin.drain()
        if not tty:
            process.stdin.close()
        await finishing
        return channel


async def main(kubeconfig, *place):
    config = yaml.safe_load(Path(kubeconfig).read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    certificate = Path(cluster["certificate-authority"])
    async with aiohttp.ClientSession(
        cluster["server"],
        headers={"Authorization": f"Bearer {token}"},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate)),
        timeout=aiohttp.ClientTimeout(),
    ) as api:
        node, app = Node(api, *place), web.Application()
        app.router.add_get("/exec/{namespace}/{pod}/{container}", node.execute)
        runner, listener = web.AppRunner(app), socket.create_server(("127.0.0.1", 0))
        await runner.setup()
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(certificate, certificate.with_suffix(".key"))
        await web.SockSite(runner, listener, ssl_context=serving).start()
        await node.attend(listener.getsockname()[1])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
