def plan_private_tables(*a):
    return None


from cgra.arch.abi import WORKSPACE_START

ARGUMENTS_START = WORKSPACE_START + 4096
