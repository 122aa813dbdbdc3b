from jbandit.cli import main

main()
