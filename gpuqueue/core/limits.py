"""The stated limits. Input past one is refused before any work starts."""

MAX_ITEMS = 2**47 - 1  # a failure's row shares a 64-bit word with its cause
MAX_PARAMETERS = 64  # with the outputs, they must fit in a kernel's 4 KiB of arguments
MAX_OUTPUTS = 256
MAX_ARRAY_RANK = 4
MAX_OUTPUT_VALUES = 2**26  # of one array that an item returns or yields
MAX_ITEM_ROWS = 2**24  # that one item may yield
MAX_AXES = 32  # of a stream with a shape
MAX_FAILURE_SITES = 65_000
KEPT_FAILURES = 1_000
MAX_COLUMNS = 100_000  # of an input table
MAX_HEADER_LINE = 1_000  # of a CSV file
MAX_CSV_ROW_CHARACTERS = 16 * 2**20
# Of a job's columns with no output. Dask's setting gpuqueue.gather-limit moves it.
MAX_GATHERED_BYTES = 2 * 2**30

# The size of a unit. A helper counts once for each place that calls it.
MAX_UNIT_NODES = 50_000  # names, numbers, operators and statements
MAX_UNIT_NESTING = 300  # of expressions, statements and calls, together
MAX_TUPLE_VALUES = 4_096
MAX_TABLE_VALUES = 65_536  # of a NumPy array that the unit reads from its module
MAX_POOLS = 32

# An item's recursion and lists. `gpuqueue.unit` moves each from its default, up to the other number.
DEFAULT_DEPTH, MAX_DEPTH = 1_000, 100_000
DEFAULT_LIST_LENGTH, MAX_LIST_LENGTH = 4_096, 2**22
