"""The keys that beliefdb adds to a WSGI environ. No request header can produce a key with a dot."""

# The principal of an in-process request, which is already authenticated.
PRINCIPAL = "beliefdb.principal"
# For metrics and logs: the matched URL rule, the request's id, its `perf_counter` time of arrival, and the
# code of its error.
ROUTE = "beliefdb.route"
REQUEST_ID = "beliefdb.request_id"
STARTED_AT = "beliefdb.started_at"
ERROR_CODE = "beliefdb.error_code"
# The first chunk of the request body, and the complete body, once they have been read.
BODY_PREFIX = "beliefdb.body_prefix"
BODY = "beliefdb.body"
