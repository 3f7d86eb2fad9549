machine: machine.yaml
options: {function: scale, offload: always}
programs: [app.c]
