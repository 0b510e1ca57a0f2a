"""This machine's key for an installation. Its private half never leaves the home."""

import base64
import json
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tallyworks.cli import output
from tallyworks.cli.client import Client
from tallyworks.cli.local.system import locked, write_private
from tallyworks.cli.output import Problem

_HELD = (
    "query($after: String) { tokens(first: 200, after: $after) { nodes { id name } pageInfo { endCursor } } }"
)
_REGISTER = """mutation($machine: String!, $key: String!) {
    registerDeviceKey(machine: $machine, publicKey: $key) { id }
}"""


def ensure(client: Client, file: Path, machine: str) -> bool:
    """Makes a new key unless the file holds a registered one. False for a token that may not have keys."""
    with locked(file.with_suffix(".lock")):
        try:
            held = list(client.nodes(_HELD))
        except Problem as problem:
            if problem.code == "FORBIDDEN":
                return False
            raise
        if file.exists() and {"id": json.loads(file.read_bytes())["id"], "name": machine} in held:
            return True
        key = Ed25519PrivateKey.generate()
        public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        key_id = client.ask(_REGISTER, machine=machine, key=base64.b64encode(public).decode())["id"]
        private = base64.b64encode(key.private_bytes_raw()).decode()
        write_private(file, json.dumps({"id": key_id, "private": private}))
    output.note(f"Registered a key for {machine}. `tallyworks token revoke {key_id}` ends it.")
    return True
