from smgp.cli.app import main

main()
