from tutorlens.cli import main

main()
