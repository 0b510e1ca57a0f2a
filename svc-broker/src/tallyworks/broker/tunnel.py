"""What both ends of a runner's connection agree on."""

from pydantic import SecretStr

from tallyworks.core.settings import Settings

CHUNK_BYTES = 256 * 1024


def settings(socket_path: str) -> Settings:
    """For gRPC through the tunnel. Each end is a socket in a private folder, so the token need be no secret.

    Nothing of the platform's own settings is in it: a runner must never see the service token.
    """
    return Settings.model_construct(service_token=SecretStr("tunnel"), broker_address=f"unix:{socket_path}")
