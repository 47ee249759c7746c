"""Define every published limit.

A limit that is applied when stored beliefs are read can be relaxed, but must never be tightened.
"""

# Request bodies.
MAX_BODY_BYTES = 128 * 2**20
# JSON values in one body, estimated from its commas and opening brackets.
MAX_BODY_VALUES = 10_000_000
MAX_BATCHES_PER_REQUEST = 10_000
# A file uploaded through the web page.
MAX_UPLOAD_BYTES = 20 * 2**20
# A form sent by a browser that has not signed in.
MAX_SIGN_IN_BYTES = 2**14
# The JSON of an import's provenance.
MAX_PROVENANCE_BYTES = 2**16
# The beliefs whose totals a dry run reports.
MAX_PREVIEWED_BELIEFS = 10

# String lengths, in characters.
MAX_NAME_LENGTH = 200  # The name of a belief or a token.
MAX_KEY_LENGTH = 255  # An idempotency key.
MAX_LABEL_LENGTH = 1_000  # A label, such as the name of a category.
MAX_TEXT_LENGTH = 10_000  # A note, description, rationale or reason.

# A belief's metadata. A label's value has up to MAX_LABEL_LENGTH characters.
MAX_LABELS = 32
MAX_LABEL_KEY_LENGTH = 100
MAX_DISPLAY_NAME_LENGTH = 100
MAX_METADATA_LENGTH = 4_000  # The keys and values of all labels and display names together.

# The size of one belief.
MAX_CATEGORIES = 1_000_000
MAX_HYPOTHESES = 10_000
MAX_MIXTURE_COMPONENTS = 20
MAX_COLUMNS = 200  # Regression features, or dimensions of a multivariate normal.

# Questions and plots.
MAX_WHAT_IF_PRIORS = 100
MAX_QUANTILES = 1_000
MAX_SAMPLES = 1_000_000
# The total count of numbers, and the total length of labels, over all the samples of one request.
MAX_SAMPLED_NUMBERS = 5_000_000
MAX_SAMPLED_CHARACTERS = 50_000_000
MAX_PLOTTED_PRIORS = 5
MAX_COMPARED_BELIEFS = 1_000
# The looks and the true values of a trial design, and the expected successes or events at its last look.
MAX_LOOKS = 1_000
MAX_TRUE_VALUES = 1_000
MAX_DESIGN_COUNT = 1_000_000
# Beliefs or batches in one choice, fit or ranking, and groups in one aggregation.
MAX_UNITS = 10_000
# Beliefs in one aggregation, or in one response of Prometheus gauges.
MAX_MONITORED_BELIEFS = 100_000
# The periods of a series, if its calendar unit is chosen automatically, and if the request names one.
MAX_AUTOMATIC_PERIODS = 500
MAX_PERIODS = 10_000
# Terms of a predictive PMF that are summed per hypothesis. For more terms, the CDF is faster.
MAX_SUMMED_COUNTS = 30_000
# The computation budget of one question, as estimated by the family's `estimate_cost_microseconds`.
MAX_COST_MICROSECONDS = 10_000_000

# Numeric ranges.
# This is below 2^53, so every count is exactly representable as a double.
MAX_COUNT = 1e15
# Squares and products of non-zero values in this range neither overflow nor underflow.
MIN_MAGNITUDE = 1e-100
MAX_MAGNITUDE = 1e100
# A regression's known noise sd has a narrower range, because a precision is a squared value divided by sd^2.
MIN_NOISE_SD = 1e-30
MAX_NOISE_SD = 1e30
# Shape parameters stay within the range of pseudo-counts over which quantiles are tested.
MIN_SHAPE = 1e-9
MAX_SHAPE = 1e18
# The largest integer that every JSON parser represents exactly.
MAX_VERSION = 2**53 - 1

# Reads.
DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1_000
MAX_CATEGORIES_PER_RESPONSE = 100
# A decayed view omits batches older than this many half-lives. Their weight is below 1e-90, and including
# them could make the square of a decayed total underflow.
MAX_HALF_LIVES = 300

# The estimated cost of a request. Above the inline limits it runs in a pool process, if the server has a
# pool, and above the others it is rejected.
MAX_INLINE_MICROSECONDS = 100_000
MAX_INLINE_MEMORY_BYTES = 32 * 2**20
MAX_REQUEST_MICROSECONDS = 120_000_000
MAX_REQUEST_MEMORY_BYTES = 2 * 2**30
# This bounds the time for which a bulk request holds the write lock.
MAX_BULK_STORED_BYTES = 64 * 2**20
# A page of beliefs or entries ends early at either of these.
MAX_PAGE_MICROSECONDS = 10_000_000
MAX_PAGE_MEMORY_BYTES = 256 * 2**20

# A pooled request is cancelled after the minimum plus the factor times its estimated time.
MIN_POOL_TIMEOUT_SECONDS = 60
POOL_TIMEOUT_FACTOR = 4
POOL_QUEUE_TIMEOUT_SECONDS = 30

# The maximum wait for a database lock, a pooled connection or a queued batch.
LOCK_TIMEOUT_SECONDS = 10

# Concurrency limits per worker process, which can change freely. Each type of request that can block for a
# long time is limited to a share of the threads, so that some always remain for reads.
WORKER_THREAD_COUNT = 320
# Requests whose bodies are still being received.
MAX_CONCURRENT_UPLOADS = 208
# Uploads that need no token or are discarded. They also count toward MAX_CONCURRENT_UPLOADS.
MAX_ANONYMOUS_UPLOADS = 16
MAX_CONCURRENT_DOWNLOADS = 16
# Slow requests that are running in a pool process or waiting for one.
MAX_POOLED_REQUESTS = 16
POOL_PROCESS_COUNT = 2
# Writes that wait for a belief that another transaction has locked.
MAX_BLOCKED_WRITES = 16
MAX_BLOCKED_WRITES_PER_BELIEF = 4
# The queue depth above which the wait timeout drops from LOCK_TIMEOUT_SECONDS to 1 second.
MAX_QUEUE_DEPTH = 48
