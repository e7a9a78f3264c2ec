"""Settings, threads, progress, memory and the machine's rates."""

from mercer._engine.rates import set_rates
from mercer._runtime import rates

set_rates(vars(rates))
