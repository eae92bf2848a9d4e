from gnssjax.cli import main

main()
