from tallyworks.core.runtime import run
from tallyworks.metering.service import start

run("metering", start)
