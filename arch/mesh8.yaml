# mesh4, 8 PEs a side.
extends: mesh4
name: mesh8
array: {rows: 8, columns: 8}
cluster: {rows: 8, columns: 8}
