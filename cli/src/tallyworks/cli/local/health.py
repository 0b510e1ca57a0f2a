"""Asks each process of the platform whether it is serving."""

import http.client
from contextlib import closing
from dataclasses import dataclass

import grpc
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tallyworks.cli.local import nats, postgres, processes
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.jobs import STOP_ORDER
from tallyworks.cli.local.system import LOOPBACK

TIMEOUT_S = 3


@dataclass(frozen=True)
class Status:
    name: str
    pid: int | None
    healthy: bool


def statuses(home: Home) -> list[Status]:
    return [status(home, name) for name in STOP_ORDER]


def status(home: Home, name: str) -> Status:
    record, addresses = processes.recorded(home).get(name), Addresses.of(home)
    process = record.process() if record else None
    if not (process and addresses):
        return Status(name, None, healthy=False)
    match name:
        case "postgres":
            healthy = postgres.is_ready(home.database, process.pid)
        case "nats":
            healthy = nats.is_ready(addresses.nats_port)
        case "gateway":
            healthy = _listens(process, addresses.http_port) and _answers_http(addresses.http_port)
        case _:
            with grpc.insecure_channel(addresses.grpc(name)) as channel:
                healthy = is_serving(channel, home.secrets().service_token)
    return Status(name, process.pid, healthy)


def is_serving(channel: grpc.Channel, service_token: str) -> bool:
    try:
        answer = health_pb2_grpc.HealthStub(channel).Check(  # type: ignore[attr-defined]
            health_pb2.HealthCheckRequest(),
            timeout=TIMEOUT_S,
            metadata=(("authorization", f"Bearer {service_token}"),),
        )
    except grpc.RpcError:
        return False
    return bool(answer.status == health_pb2.HealthCheckResponse.SERVING)


def _listens(process: psutil.Process, port: int) -> bool:
    """Another program may have taken the port first, and must not be handed the service token."""
    try:
        connections = process.net_connections("tcp4")
    except psutil.Error:
        return False
    return any(c.status == psutil.CONN_LISTEN and c.laddr.port == port for c in connections)


def _answers_http(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_S)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False
