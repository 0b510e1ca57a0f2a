from tallyworks.broker.service import start
from tallyworks.core.runtime import run

run("broker", start)
