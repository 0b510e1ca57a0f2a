from tallyworks.core.runtime import run
from tallyworks.gateway.service import start

run("gateway", start)
