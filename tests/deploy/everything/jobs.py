def tidy(value):
    return value
