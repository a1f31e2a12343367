"""The well-known values with which probes and loggers say "no reading"."""

# Of either sign: the ends of 16- and 32-bit registers, as they are usually scaled, and rows of nines.
_ENDS = (327.67, 327.68, 327.7, 3276.7, 3276.8, 32767, 32768, 655.35, 6553.5, 65535, 2**31 - 1, 2**31, 2**32 - 1)
REGISTER_CODES = tuple(map(float, (*_ENDS, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 1e6)))
DISCONNECTED, POWERED_ON = -127.0, 85.0  # A DS18B20's.
ERROR_CODES = frozenset({*REGISTER_CODES, *(-code for code in REGISTER_CODES), DISCONNECTED, POWERED_ON})
