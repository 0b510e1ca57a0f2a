from tallyworks.catalog.service import start
from tallyworks.core.runtime import run

run("catalog", start)
