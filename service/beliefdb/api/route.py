"""Route declarations. Dispatch, decoding and the OpenAPI document all derive from them."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args
from wsgiref.types import WSGIApplication, WSGIEnvironment

import flask
from msgspec import Struct

from beliefdb.api import environ_keys
from beliefdb.api.context import ApiContext, get_current_context
from beliefdb.api.cost import UNKNOWN_COST, Cost
from beliefdb.api.costs.question_costs import estimate_question_cost
from beliefdb.api.costs.write_costs import estimate_body_cost
from beliefdb.api.request import ApiRequest, depends_on_clock
from beliefdb.api.request_body import is_body_large
from beliefdb.api.responses import Response, StreamingResponse
from beliefdb.auth.permissions import Permission
from beliefdb.schemas.responses import ResponseStruct

type BodyDecoder = Callable[[ApiRequest, Any], Any]
# It takes the same arguments as the route's handler.
type CostEstimator = Callable[..., Cost]


class Route(Struct, frozen=True, kw_only=True, eq=False):
    """One operation of the API. `ApiBlueprint.declare_route` describes the fields."""

    method: str
    path: str
    permission: Permission | None
    handler: Callable[..., Any]
    blueprint_name: str
    operation_id: str
    summary: str
    query_type: type | None
    body_type: type | None
    body_decoder: BodyDecoder
    cost_estimator: CostEstimator
    too_large_advice: str
    is_deterministic: bool
    example: dict[str, Any] | None
    response_type: Any
    media_types: tuple[str, ...]

    @property
    def endpoint(self) -> str:
        """The Flask endpoint, for `url_for`."""
        return f"{self.blueprint_name}.{self.operation_id}"

    @property
    def has_json_response(self) -> bool:
        """Whether the route can respond with JSON, besides any `media_types`."""
        return issubclass(self.response_type, ResponseStruct)

    @property
    def path_template(self) -> str:
        """The path in OpenAPI's notation, such as /v1/beliefs/{name}."""
        return re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", self.path)

    def handle_request(
        self, context: ApiContext, environ: WSGIEnvironment, path_parameters: dict[str, Any]
    ) -> WSGIApplication:
        """Authenticate and decode a request, estimate its cost, and return the response of its handler."""
        environ[environ_keys.ROUTE] = self.path
        # A browser attaches cookies to requests that other sites trigger, so a cookie cannot write.
        accepts_cookie = self.method == "GET"
        principal = context.authenticator.authenticate_request(environ, self.permission, accepts_cookie)
        if "name" in path_parameters:
            principal.check_name_in_scope(path_parameters["name"])
        request = ApiRequest(environ, principal, context.ledger, context.belief_cache, context.scheduler)
        is_write = self.permission in ("write", "admin")
        pool = context.scheduler.pool
        arguments = path_parameters.copy()
        if self.body_type is not None:
            if pool is not None and is_body_large(environ):
                # The pool process decodes the body, and makes the estimate.
                request.check_json_prefix()
                return pool.run_request(environ, UNKNOWN_COST.get_timeout_seconds(), is_write)
            arguments["body"] = self.body_decoder(request, self.body_type)
        if self.query_type is not None:
            arguments["query"] = request.decode_query(self.query_type)
        cost = self.cost_estimator(request, **arguments)
        if body := environ.get(environ_keys.BODY):
            cost += estimate_body_cost(len(body))
        cache_response = None
        if self.is_deterministic and not cost.fits_inline() and not depends_on_clock(arguments["query"]):
            row, key = request.get_row(arguments["name"]), (self.operation_id, arguments["query"])
            if (cached_body := context.belief_cache.find_pooled_response(row, key)) is not None:
                return Response(cached_body)
            cache_response = partial(context.belief_cache.add_pooled_response, row, key)

        def call_handler() -> WSGIApplication:
            result = self.handler(request, **arguments)
            return result if isinstance(result, (Response, StreamingResponse)) else Response(result)

        return context.scheduler.run_request(
            environ,
            cost,
            is_write,
            self.too_large_advice,
            call_handler,
            cache_response,
            path_parameters.get("name", self.path),
        )


class ApiBlueprint(flask.Blueprint):
    """A blueprint of API routes. Its name is their tag in the OpenAPI document."""

    def __init__(self, name: str, import_name: str) -> None:
        super().__init__(name, import_name)
        self.routes: list[Route] = []

    def declare_route[Handler: Callable[..., Any]](
        self,
        method: str,
        path: str,
        *,
        permission: Permission | None,
        example: dict[str, Any] | None = None,
        body_decoder: BodyDecoder = ApiRequest.decode_body,
        cost_estimator: CostEstimator = estimate_question_cost,
        too_large_advice: str = "ask for less in one request",
        is_deterministic: bool = False,
        media_types: tuple[str, ...] = (),
    ) -> Callable[[Handler], Handler]:
        """Return a decorator that registers a handler for `method` and the Flask URL rule `path`.

        The handler takes an ApiRequest, the path's parameters, and optionally `query` and `body`, whose
        annotations are the types to decode. Its return annotation is the response type, its docstring is
        the summary, and its name is both the operation id and the Flask endpoint.

        `permission` is None for a public route. `example` is an example body, and `media_types` lists the
        types of a response that is not JSON.

        `cost_estimator` takes the handler's arguments and returns the `Cost` that decides where the handler
        runs. The default suits a quick question about the belief in the path, or about none.
        `too_large_advice` ends the message for a cost that exceeds a limit. If the response depends only on
        the belief's history and on a `ViewQuery`, `is_deterministic` lets a worker cache its pool's result.
        """

        def register_handler(handler: Handler) -> Handler:
            annotations = inspect.get_annotations(handler)
            response_type = annotations["return"]
            # Unwrap Response[Body], and the JSON response in Body | Response[bytes].
            if type_arguments := get_args(response_type):
                response_type = type_arguments[0]
            route = Route(
                method=method,
                path=path,
                permission=permission,
                handler=handler,
                blueprint_name=self.name,
                operation_id=handler.__name__,
                summary=(handler.__doc__ or "").partition("\n")[0].removesuffix("."),
                query_type=annotations.get("query"),
                body_type=annotations.get("body"),
                body_decoder=body_decoder,
                cost_estimator=cost_estimator,
                too_large_advice=too_large_advice,
                is_deterministic=is_deterministic,
                example=example,
                response_type=response_type,
                media_types=media_types,
            )

            def dispatch_request(**path_parameters: Any) -> WSGIApplication:
                return route.handle_request(get_current_context(), flask.request.environ, path_parameters)

            self.routes.append(route)
            self.add_url_rule(path, route.operation_id, dispatch_request, methods=[method])
            return handler

        return register_handler
