"""The engine's copy of the machine's rates, from which sources and jobs estimate their costs."""


def set_rates(table):
    """Take each field of `Rates` from this mapping. No other thread may be computing."""
    global rates
    rates = table
