"""The same algorithms, written for other tools. The package never imports these."""
