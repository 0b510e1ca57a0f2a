from tallyworks.cli.main import main

main()
