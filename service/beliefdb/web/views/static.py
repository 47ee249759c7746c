"""The public resources, which hold no data: styles, scripts, and the OpenAPI document with its viewer."""

from importlib.resources import files
from urllib.parse import quote

from flask import Response, request

from beliefdb.api.responses import encode_json
from beliefdb.errors import NotFound, format_value
from beliefdb.web.blueprint import CONTENT_SECURITY_POLICY, PageBlueprint
from beliefdb.web.page_context import render_html
lazy from beliefdb.api.openapi import build_openapi_document

blueprint = PageBlueprint("static_pages", __name__, html_errors=False)

# The package and the directory that hold each file.
_FILE_LOCATIONS = {
    **dict.fromkeys(
        ["pages.css", "beliefs.css", "results.css", "pages.js", "docs.css", "docs.js", "icon.svg"],
        ("beliefdb.web", "static"),
    ),
    **dict.fromkeys(["swagger-ui.css", "swagger-ui-bundle.js"], ("flask_swagger_ui", "dist")),
}
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@blueprint.declare_page("GET", "/static/<file>", permission=None)
def get_file(file: str) -> Response:
    """Return a static file of the pages or of the API viewer."""
    if file not in _FILE_LOCATIONS:
        raise NotFound(f"no file is named {format_value(file)}")
    package, directory = _FILE_LOCATIONS[file]
    content = (files(package) / directory / file).read_bytes()
    media_type = _MEDIA_TYPES[file.rpartition(".")[2]]
    return Response(content, headers={"Cache-Control": "max-age=600"}, mimetype=media_type)


@blueprint.declare_page("GET", "/openapi.json", permission=None)
def get_openapi_document() -> Response:
    """Return the OpenAPI document. Under a sub-path, it names that path as its server."""
    document = build_openapi_document()
    if request.script_root:
        document = document | {"servers": [{"url": quote(request.script_root)}]}
    return Response(encode_json(document) + b"\n", mimetype="application/json")


@blueprint.declare_page("GET", "/docs", permission=None)
def show_api_viewer() -> Response:
    """Show the API viewer. It calls the API, and loads its icons and fetched figures from memory."""
    response = render_html("docs.html")
    response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY.replace(
        "img-src 'self'", "img-src 'self' data: blob:"
    )
    return response
