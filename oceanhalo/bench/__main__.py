import sys

from oceanhalo.cli.main import main

if __name__ == "__main__":
    main(["bench", *sys.argv[1:]])
