from launchlink.cli import main

main(prog_name="launchlink")
