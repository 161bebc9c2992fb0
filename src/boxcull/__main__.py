from boxcull.cli import main

main()
