# mesh4, 16 PEs a side.
extends: mesh4
name: mesh16
array: {rows: 16, columns: 16}
cluster: {rows: 16, columns: 16}
