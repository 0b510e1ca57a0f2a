from tallyworks.backlog.service import start
from tallyworks.core.runtime import run

run("backlog", start)
