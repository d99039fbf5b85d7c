from ceara.cli import main

main()
