# One cluster of the reference machine.
extends: 1024pe
name: 64pe
array: {rows: 8, columns: 8}
