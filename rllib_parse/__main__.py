from rllib_parse.cli import main

main()
