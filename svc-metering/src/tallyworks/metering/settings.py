"""Metering's own settings."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic_settings import SettingsConfigDict

from tallyworks.core.settings import Environment


class MeteringSettings(Environment):
    model_config = SettingsConfigDict(env_prefix="TALLYWORKS_METERING_")

    # The longest silence from a provider.
    silence_s: PositiveFloat = 300
    # The longest call, with its waits and retries.
    deadline_s: PositiveFloat = 1800
    # The most attempts of one call.
    attempts: PositiveInt = 4
    # The first pause between attempts. It doubles.
    backoff_s: PositiveFloat = 0.5
    # The longest wait for other calls' holds, or for the end of a rate limit.
    wait_s: PositiveFloat = 120
    # How long a hold outlives its process.
    lease_s: PositiveFloat = 10
    # How long live calls may go on at shutdown, once their callers have been let go.
    drain_s: PositiveFloat = 5
    # Chunks that come this soon after a frame share the next one. 0 passes each on alone, for more CPU.
    frame_gap_s: NonNegativeFloat = 0.04
    # A hub may pick hosts that charge up to this many times the catalog's price.
    hub_ceiling: float = Field(2, ge=1)
