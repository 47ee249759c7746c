"""Define a Flask route that does no work, whose throughput is the upper bound for Flask under granian."""

from flask import Flask

app = Flask(__name__)


@app.get("/v1/beliefs/<name>")
def get_belief(name):
    """Return an empty body."""
    return ""
