"""Which back end this machine's sandboxes use."""

from pathlib import Path
from typing import Literal

from tallyworks.broker.backend import LocalBackend
from tallyworks.broker.bubblewrap import backend as bubblewrap
from tallyworks.core.settings import Environment


class Choice(Environment):
    # The back end. `auto` takes `bubblewrap` where that works, or else `docker`, which covers Podman too.
    sandbox: Literal["auto", "bubblewrap", "docker", "kubernetes"] = "auto"


def choose(data_dir: Path, installation_id: str) -> LocalBackend:
    wanted = Choice().sandbox
    if wanted == "bubblewrap" or (wanted == "auto" and bubblewrap.is_usable()):
        return bubblewrap.Bubblewrap(data_dir, installation_id)

    if wanted == "kubernetes":
        from tallyworks.broker.kubernetes.backend import Pods

        return Pods(installation_id)

    from tallyworks.broker.docker.backend import Containers

    return Containers(installation_id, f"Or do without one. {bubblewrap.BWRAP_REMEDY}" * (wanted == "auto"))
