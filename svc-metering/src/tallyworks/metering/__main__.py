from tallyworks.core.entry import main

main("metering")
