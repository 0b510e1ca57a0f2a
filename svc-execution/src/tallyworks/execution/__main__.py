from tallyworks.core.runtime import run
from tallyworks.execution.service import start

run("execution", start)
