from jaxfd.cli import main

main()
