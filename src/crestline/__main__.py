"""`python -m crestline`."""

from crestline.cli import main

if __name__ == "__main__":
    main()
