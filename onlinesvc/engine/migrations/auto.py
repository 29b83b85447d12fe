def pool_parts(old, loss):
    return {}


key_parts = pool_parts
