"""The chart on a real API server, and the product as the chart starts it.

CLUSTER_FULL=1 gives every service two replicas, a run ten tickets, and each outage a minute.
"""

import asyncio
import io
import json
import os
import re
import signal
import socket
import ssl
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support import aftermath, traces
from support.certificates import self_signed
from support.cluster import CHART, IMAGE
from support.fixtures import new_scope
from support.installation import installed
from support.release import SERVICES, Release
from support.repositories import DONE, Repository, shell, team, title_of
from support.runners import signed_in
from support.sandboxes import Box, BrokerProcess
from tallyworks.backlog.projects import projects
from tallyworks.broker import service as broker
from tallyworks.broker.kubernetes import canary
from tallyworks.broker.kubernetes.pod import is_leaving
from tallyworks.cli.client import Client
from tallyworks.cli.local.processes import wait_until
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.core.runtime import running
from tallyworks.scripted import ScriptedProvider
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import Project
from tallyworks.v1.broker_pb2_grpc import BrokerServiceStub

FULL = bool(os.environ.get("CLUSTER_FULL"))
REPLICAS, TICKETS, OUTAGE_S = (2, 10, 60) if FULL else (1, 1, 1)
ROLLED = SERVICES if FULL else ("execution", "broker", "gateway")
PROMPT_WORD = "aubergine"

pytestmark = pytest.mark.timeout(1800 if FULL else 600)


def may(cluster, account, namespace, verb, resource, subresource=""):
    attributes = {"namespace": namespace, "verb": verb, "resource": resource, "subresource": subresource}
    review = {"spec": {"user": f"system:serviceaccount:{account}", "resourceAttributes": attributes}}
    return cluster.ask("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def test_install_upgrade_and_rollback_keep_the_secrets_and_grant_only_the_brokers_rights(cluster):
    sandboxes = cluster.install("life")
    # The namespace admits only restricted pods.
    assert wait_until(lambda: len(cluster.items("life", "pods")) == 8, 60), cluster.items("life", "events")
    assert may(cluster, "life:tw-broker", sandboxes, "create", "pods", "exec")
    assert not may(cluster, "life:tw-broker", sandboxes, "get", "secrets")
    assert not may(cluster, "life:tw-broker", "life", "create", "pods")
    assert not may(cluster, "life:default", sandboxes, "create", "pods")

    def change(*arguments, values=None):
        done = cluster.helm("life", *arguments, values=values)
        assert done.returncode == 0, done.stderr
        found = cluster.items("life", "deployments", "/apis/apps/v1")
        return {each["spec"]["template"]["spec"]["containers"][0]["image"] for each in found}

    first = cluster.secret("life", "tw-secrets")
    assert len({value for value in first.values() if len(value) == 64}) == 4
    more = {
        "image": f"{IMAGE}-2",
        "publicUrl": "https://tally.test",
        "ingress": {"enabled": True},
        "services": {"gateway": {"maxReplicas": 3}},
        "sandboxes": {"quota": {"pods": "5"}},
    }
    assert change("upgrade", "tw", CHART, values=more) == {f"{IMAGE}-2"}
    assert cluster.secret("life", "tw-secrets") == first

    secret, rotated = "/api/v1/namespaces/life/secrets/tw-secrets", {"master-key": "a newer master key"}
    cluster.ask(secret, {"stringData": rotated}, "PATCH")
    assert change("rollback", "tw", "1") == {IMAGE}
    assert cluster.secret("life", "tw-secrets") == first | rotated

    for values, complaint in (
        ({"data": {"accessMode": "ReadWriteMany"}, "defaults": {"replicas": 2}}, "cannot become so"),
        ({"data": {"existingClaim": "other"}}, "claim tw-data"),
        ({"postgres": {"urlSecret": "other"}}, "own database behind"),
        ({"nats": {"size": "6Gi"}}, "stay as installed"),
        ({"secrets": {"existing": "other"}}, "lacks the master key"),
    ):
        assert (
            complaint
            in cluster.helm("life", "upgrade", "tw", CHART, values={"image": IMAGE, **values}).stderr
        )

    cluster.ask(secret, method="DELETE")
    assert "Restore it" in cluster.helm("life", "upgrade", "tw", CHART, values=more).stderr


@pytest.fixture(scope="module")
async def replicas(stack, pods):
    """Makes a sandbox, as each of two brokers serves it."""
    await stack.start("backlog")
    brokers = []
    for number in range(2):
        address = f"{stack.settings.broker_address}{number}"
        settings = stack.settings.model_copy(update={"broker_address": address})
        with pytest.MonkeyPatch.context() as patch:
            for name, value in pods.variables().items():
                patch.setenv(name, value)
            runtime = await stack.cleanup.enter_async_context(running("broker", settings, broker.start))
        brokers.append(runtime.client(BrokerServiceStub, "broker"))

    async def new_box(**spec):
        scope = new_scope()
        scope.project_id = name = new_id()
        project = Project(id=name, workspace_id=scope.workspace_id, name=name, sandbox=spec)
        await projects.save(stack.runtimes["backlog"].db, project)
        ref = pb.SandboxRef(project_id=name, kind=pb.SANDBOX_KIND_TICKET, name="one")
        return [Box(each, scope, ref) for each in brokers]

    return new_box


@pytest.mark.parametrize(
    ("fault", "complaint"), [("walled", "cannot be checked"), ("unenforced", "does not enforce")]
)
async def test_no_sandbox_starts_without_proof_of_network_policy(
    replicas, pods, monkeypatch, fault, complaint
):
    monkeypatch.setattr(canary, "SETTLING_S", 0)
    box, _ = await replicas()
    (pods.node / fault).touch()
    with pytest.raises(Refusal, match=complaint):
        await box.start()
    (pods.node / fault).unlink()
    assert (await box.run("true")).ending == pb.ENDING_SANDBOX_MISSING


async def test_an_image_that_cannot_be_pulled_is_named(replicas):
    box, _ = await replicas(image="localhost/missing")
    with pytest.raises(Refusal, match="localhost/missing: Back-off") as refusal:
        await box.start()
    assert not refusal.value.passing


async def test_any_replica_serves_a_pod_and_a_repeat_gets_the_first_ones_result(replicas, pods, cluster):
    here, there = await replicas(cpus=3, memory_mib=512)
    await here.start()
    (pod,) = (each for each in cluster.items(pods.namespace, "pods") if not is_leaving(each))
    assert pod["metadata"]["labels"]["tallyworks/network"] == "none"
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "3", "memory": "512Mi"}
    assert not [volume for volume in pod["spec"]["volumes"] if "projected" in volume]

    script = "echo once >>log; until [ -e go ]; do sleep 0.05; done; echo ended"
    first = asyncio.create_task(here.say(script, exec_id="long"))
    await there.until("[ -s log ]")
    repeat = asyncio.create_task(there.say(script, exec_id="long"))
    await there.say("sleep 0.5; touch go")
    assert await first == await repeat == "ended"

    (pods.node / "starved").touch()
    assert (await here.run("kill 1; sleep 600")).ending == pb.ENDING_OUT_OF_MEMORY
    (pods.node / "starved").unlink()
    assert await there.say("ulimit -Hu") == "512"

    await there.stop()
    assert await here.states() == (pb.SANDBOX_STATE_STOPPED, pb.SANDBOX_STATE_STOPPED)
    assert await here.say("cat log") == "once"
    await there.remove()
    assert (await here.run("true")).ending == pb.ENDING_SANDBOX_MISSING


@pytest.mark.skipif(not FULL, reason="CLUSTER_FULL is not set")
async def test_a_command_whose_broker_dies_runs_once_and_still_ends_at_its_timeout(replicas, pods, stack):
    box, _ = await replicas()
    await box.start()
    await box.say("sleep 600 &")
    script, options = "echo once >>log; sleep 600", {"exec_id": "orphan", "timeout_s": 8}
    async with BrokerProcess(stack.settings, **pods.variables()) as doomed:
        flying = asyncio.create_task(replace(box, broker=stack.client("broker")).run(script, **options))
        await box.say("until [ -s log ]; do sleep 0.1; done", timeout_s=120)
        await doomed.end(signal.SIGKILL)
    await asyncio.gather(flying, return_exceptions=True)
    assert (await box.run(script, **options)).ending == pb.ENDING_UNKNOWN
    assert (await box.say("cat log; cat /proc/*/comm 2>/dev/null | grep -cx sleep")).split() == ["once", "1"]
    await box.remove()


class Team:
    """Developers who each keep leaving marks until they are told to finish, or near the limit on steps."""

    def __init__(self):
        self.may_finish = threading.Event()
        self.marks = {}

    def __call__(self, request):
        title = title_of(request)

        def develop(request):
            if request.step >= (1 if self.may_finish.is_set() else 50):
                return DONE
            self.marks.setdefault(title, set()).add(request.step)
            # Long enough for a restart to find calls and commands under way.
            time.sleep(1)
            return shell(f"sleep 1; echo {request.step} >>marks-{title.split()[-1]}.txt")

        return team(develop)(request)


@pytest.fixture(scope="module")
def product(cluster):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url, receiver = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            stack.enter_context(traces.receiving()),
        )
        # Repositories in a folder stand in for a git host.
        variables = {
            "TALLYWORKS_MOUNT_BASE": str(cluster.folder / "repositories"),
            "OTEL_BSP_SCHEDULE_DELAY": 500,
        }
        certificate, key = self_signed("tallyworks")
        sandboxes = cluster.install(
            "work",
            {"own-tls": {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate}},
            tls={"secret": "own-tls"},
            publicUrl=url,
            allowedNetworks=["127.0.0.1"],
            data={"accessMode": "ReadWriteMany"},
            defaults={"replicas": REPLICAS, "env": variables},
            drain={"delaySeconds": 1},
            monitoring={"otlpEndpoint": receiver.url},
        )
        node = stack.enter_context(cluster.node(sandboxes))
        release = stack.enter_context(Release(cluster, "work", listener))
        release.start_all()

        user = stack.enter_context(installed())
        token = {"TALLYWORKS_SERVICE_TOKEN": cluster.secret("work", "tw-secrets")["service-token"]}
        token = user.json("member", "first", "owner", "--url", url, env=token)["token"]
        (cluster.folder / "token").write_text(token)
        with (cluster.folder / "token").open() as typed:
            user.run("login", url, "--token", stdin=typed)
        user.api = Client(url, token)
        user.release, user.receiver, user.sandboxes, user.node = release, receiver, sandboxes, node
        user.team = Team()
        user.provider = stack.enter_context(ScriptedProvider(user.team))
        user.model = user.add_provider("acme", user.provider)
        catalog, trusting = release.replicas["catalog"][0], ssl.create_default_context(cadata=certificate)
        trusting.set_alpn_protocols(["h2"])
        with socket.create_connection((catalog.address, 7421)) as link:
            trusting.wrap_socket(link, server_hostname="tallyworks").close()
        yield user


def start_run(product, cluster, name, count):
    repository = Repository.make(cluster.folder / "repositories" / name)
    tickets = cluster.folder / f"{name}.md"
    tickets.write_text("".join(f"- [ ] Count {PROMPT_WORD} {name}{number}\n" for number in range(count)))
    work = ("--tickets", tickets, "--repo", repository.path, "--project", name, "--setup", "true")
    return repository, product.start("run", *work, "--budget", "200", "--model", product.model, "--json")


def outage(product, name, stop_signal):
    release, provider = product.release, product.provider
    (server,) = release.replicas[name]
    server.process.send_signal(stop_signal)
    server.process.wait()
    metering, asked = release.replicas["metering"][0], len(provider.requests)
    assert wait_until(lambda: json.loads(metering.get("/healthz")[1])[name] is False, 30)
    assert [metering.get(path)[0] for path in ("/livez", "/healthz")] == [200, 503]
    assert wait_until(lambda: metering.get("/readyz")[0] == (503 if name == "postgres" else 200), 30)
    time.sleep(OUTAGE_S)
    callers = [title_of(request) for request in provider.requests[asked:]]
    print(f"Calls that arrived in {OUTAGE_S} s without {name}: {len(callers)}")
    # Each ticket may have had one call that was held already, and on its way.
    assert name == "nats" or len(callers) == len(set(callers))
    release.replicas[name] = [release.start(name)]
    release.await_ready()
    assert wait_until(lambda: metering.get("/healthz")[0] == 200, 60)
    goes_on(provider)


def unknown_outcomes(provider):
    told = ((title_of(request), request.messages) for request in provider.requests)
    return {title for title, said in told if any("The sandbox restarted" in each.text for each in said)}


def goes_on(provider):
    asked = len(provider.requests)
    assert wait_until(lambda: len(provider.requests) > asked, 120)


@pytest.fixture(scope="module")
def night(product, cluster):
    """One run, through a rolling restart and then an outage of each server."""
    repository, run = start_run(product, cluster, "shop", TICKETS)
    with run, ThreadPoolExecutor(1) as reader:
        try:
            ending = reader.submit(run.communicate)
            assert wait_until(lambda: product.team.marks or ending.done(), 180)
            assert not ending.done(), ending.result()
            for name in ROLLED:
                product.release.roll(name)
                goes_on(product.provider)
            outage(product, "nats", signal.SIGKILL)
            assert not unknown_outcomes(product.provider)
            outage(product, "postgres", signal.SIGINT)
            product.team.may_finish.set()
            out, err = ending.result(600)
        finally:
            run.kill()
    assert run.returncode == 0, out + err
    return repository, json.loads(out), product.api.project_id("shop")


@pytest.mark.long
def test_restarts_and_outages_lose_nothing_and_the_ledger_equals_the_bill(product, cluster, night):
    repository, report, project_id = night
    assert [ticket["outcome"] for ticket in report["tickets"]] == ["ready"] * TICKETS
    missing = 0
    for ticket in report["tickets"]:
        marks = repository.read(ticket["branch"], f"marks-{ticket['title'].split()[-1]}.txt").split()
        assert list(map(int, marks)) == sorted(set(map(int, marks)))
        missing += len(product.team.marks[ticket["title"]]) - len(marks)
    # A command that starts in the very instant of the database's end is not run, and its agent is told.
    assert missing <= len(unknown_outcomes(product.provider))

    ledger, bill = aftermath.ledger_of(product, project_id), product.provider.bill
    assert sorted(row["cost_micros"] for row in ledger) == sorted(charge.cost_micros for charge in bill)
    assert len({row["callId"] for row in ledger}) == len(product.provider.requests)
    assert aftermath.held_micros(product, project_id) == 0
    for kind in ("pods", "persistentvolumeclaims"):
        assert wait_until(lambda kind=kind: not cluster.items(product.sandboxes, kind), 60)
    commands = sum(map(len, product.team.marks.values()))
    print(f"{len(bill)} calls, US$ {report['spent_usd']}, {commands} commands, {missing} of them not run")


@pytest.mark.long
def test_a_run_is_one_trace_from_its_request_to_each_provider_call(product, night):
    receiver, bill = product.receiver, product.provider.bill

    def calls():
        return [span for span in receiver.spans if span.name == "chat scripted"]

    assert wait_until(lambda: len(calls()) == len(bill), 60)
    assert wait_until(lambda: not any(receiver.ancestry(call)[0].parent for call in calls()), 60)
    (trace,) = {call.trace for call in calls()}
    path = [span.name.rpartition("/")[2] for span in receiver.ancestry(calls()[-1])]
    assert path == ["graphql", "StartRun", "step", "Complete", "chat scripted"]
    within = [span for span in receiver.spans if span.trace == trace]
    assert {"publish JobWoken", "process JobWoken"} <= {span.name for span in within}
    assert len({span.resource["service.instance.id"] for span in within if span.name == "step"}) > 1

    assert sum(call.attributes["tallyworks.cost_micros"] for call in calls()) == product.provider.total_micros
    attributes = calls()[0].attributes
    assert (attributes["gen_ai.operation.name"], attributes["gen_ai.provider.name"]) == ("chat", "acme")
    assert attributes["gen_ai.usage.input_tokens"] > attributes["gen_ai.usage.output_tokens"] > 0
    assert PROMPT_WORD.encode() not in receiver.received


@pytest.mark.long
def test_the_metrics_have_the_bill_and_all_that_the_dashboard_and_alerts_ask_for(product, night):
    scraped = [replica.get("/metrics")[1] for name in SERVICES for replica in product.release.replicas[name]]
    samples = [
        each for text in scraped for family in text_string_to_metric_families(text) for each in family.samples
    ]
    values = {sample.name: sample.value for sample in samples}
    assert round(values["tallyworks_ledger_usd_total"] * 1e6) == product.provider.total_micros
    assert values["tallyworks_holds"] == values["tallyworks_jobs_queued"] == 0
    assert sum(sample.value for sample in samples if sample.name == "tallyworks_step_seconds_count") > 0
    for file in ("dashboard.json", "alerts.yaml"):
        assert set(re.findall(r"tallyworks_\w+", (CHART / "files" / file).read_text())) <= values.keys()


@pytest.mark.long
def test_a_backup_during_a_run_restores_into_a_new_release(product, cluster):
    """The last test, since it ends the first release."""
    product.team.may_finish.clear()
    project, release = ("--project", "kept"), product.release
    project_id = product.json("project", "create", "kept")["id"]
    product.run("repo", "create", *project)
    work = ("Count saved", *project, "--budget", "5", "--model", product.model, "--test", "true")
    with product.start("run", *work) as run:
        wait_until(lambda: len(product.team.marks.get("Count saved", ())) > 1 or run.poll() is not None, 180)
        assert run.poll() is None, run.communicate()
        log, ledger = aftermath.log_of(product, project_id), aftermath.ledger_of(product, project_id)
        assert b"in an execution pod" in release.exec("gateway", "cluster", "backup").stderr
        taken = release.exec("execution", "cluster", "backup")
        assert not taken.returncode, taken.stderr
        backup = taken.stdout
        assert (
            b"Restore into a new one" in release.exec("execution", "cluster", "restore", input=backup).stderr
        )
        run.kill()
    release.stop_all()

    with tarfile.open(fileobj=io.BytesIO(backup)) as archive, ExitStack() as stack:
        keys = {
            name.replace("_", "-"): key
            for name, key in json.load(archive.extractfile("secrets.json")).items()
        }
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        values = {"image": IMAGE, "publicUrl": url, "allowedNetworks": ["127.0.0.1"]}
        sandboxes = cluster.install(
            "again", {"tw-secrets": keys | {"master-key": "k" * 20}}, restoring=True, **values
        )
        stack.enter_context(cluster.node(sandboxes))
        again = stack.enter_context(Release(cluster, "again", listener))
        assert again.workloads.keys() == {"execution", "postgres", "nats"}
        again.replicas["postgres"] = [again.start("postgres")]
        assert wait_until(lambda: "ready to accept" in again.replicas["postgres"][0].log.read_text(), 60)
        restore = partial(again.exec, "execution", "cluster", "restore")
        assert b"master key" in restore(input=backup).stderr
        cluster.ask("/api/v1/namespaces/again/secrets/tw-secrets", {"stringData": keys}, "PATCH")
        assert b"not a whole backup" in restore(input=backup[:-20_000]).stderr
        assert b"Restored" in restore(input=backup).stderr

        assert not cluster.helm("again", "upgrade", "tw", CHART, values=values).returncode
        product.team.marks.clear()
        again.start_all()
        # The provider answers only to its key, which the restored services must have opened.
        assert wait_until(lambda: len(product.team.marks.get("Count saved", ())) > 2, 180)
        product.team.may_finish.set()
        signed_in(product.home, url, product.api.token)
        product.api = Client(url, product.api.token)
        (ticket,) = product.json("follow", *project)["tickets"]

        assert aftermath.log_of(product, project_id)[: len(log)] == log
        assert all(row in aftermath.ledger_of(product, project_id) for row in ledger)
        assert ticket["outcome"] == "ready"
        kept = Repository(again.folder / f"execution-data-kept/repositories/{project_id}.git")
        kept.git("fsck", "--strict")
        assert kept.read(ticket["branch"], "marks-saved.txt")
