"""`python -m monalign`"""

from monalign.cli import main

if __name__ == "__main__":
    main(prog_name="monalign")
