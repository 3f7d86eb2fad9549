# mesh4, 32 PEs a side.
extends: mesh4
name: mesh32
array: {rows: 32, columns: 32}
cluster: {rows: 32, columns: 32}
