"""The built-in deny rules, and the commands that publish."""

import re

from tallyworks.execution.policy.paths import Place
from tallyworks.execution.policy.rules import Rules, options_in
from tallyworks.execution.policy.steps import Step
from tallyworks.execution.policy.words import Word

SYSTEM_FOLDERS = {"/", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/root", "/sbin", "/usr", "/var"}
RECURSIVE = {"rm": {"-r", "-R"}, "chmod": {"-R"}, "chown": {"-R"}, "chgrp": {"-R"}}
POWER = {"halt", "poweroff", "reboot", "shutdown"}

_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})[/.]*\*?")
_DISK = re.compile(r"/dev/(?:[hsv]d[a-z]|xvd|nvme|mmcblk|disk|mapper/)")

_PUBLISHERS = """
    git push, git send-email, git lfs push, gh, glab,
    npm publish, npm unpublish, npm deprecate, npm dist-tag, pnpm publish, yarn publish, yarn npm publish,
    bun publish, deno publish, twine upload, uv publish, poetry publish, hatch publish, flit publish,
    pdm publish, cargo publish, cargo yank, gem push, gem yank, dotnet nuget push, nuget push,
    mvn deploy, mvn clean deploy, mvnw deploy, mvnw clean deploy, gradle publish, gradlew publish,
    mix hex.publish, docker push, docker image push, docker compose push, docker --push, podman push,
    skopeo copy, kubectl, oc, helm install, helm upgrade, helm uninstall, helm rollback, helm push,
    terraform apply, terraform destroy, tofu apply, tofu destroy, pulumi up, pulumi destroy, ansible-playbook,
    aws, az, gcloud, gsutil, fly, flyctl, heroku, netlify, vercel, firebase deploy, wrangler deploy,
    ssh, scp, sftp
"""
PUBLISHING = Rules(map(str.strip, _PUBLISHERS.split(",")))


def forbidden(step: Step) -> str | None:
    """What the step would do, if a built-in rule denies that."""
    program, arguments = step.program, step.words[1:]
    if program in POWER and step.words[0].text.startswith((program, "/sbin/", "/usr/")):
        return "stops the machine"
    if program in RECURSIVE and any(_is_vital(argument, step.place) for argument in arguments):
        options = options_in(step.texts)
        if options & RECURSIVE[program] or any("--recursive".startswith(each) for each in options - {"--"}):
            return "wrecks a whole system or home folder"
    written = [path.text for path in step.writes]
    if program == "dd":
        written += [argument.text[3:] for argument in arguments if argument.text.startswith("of=")]
    elif program.startswith("mkfs") or program in {"shred", "wipefs"}:
        written += step.texts
    return "overwrites a disk" if any(_DISK.match(path) for path in written) else None


def _is_vital(path: Word, place: Place) -> bool:
    if _HOME.fullmatch(path.text):
        return True
    if not path.known or not path.text or not (place.certain or path.text.startswith("/")):
        return False
    resolved = place.resolve(path.text)
    if path.glob:
        resolved = resolved.removesuffix("*").rstrip("/") or "/"
    return resolved in SYSTEM_FOLDERS
