from streamforecast.cli import main

main(prog_name="streamforecast")
