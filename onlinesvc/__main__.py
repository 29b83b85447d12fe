from onlinesvc.cli.main import main

main(prog_name="onlinesvc")
