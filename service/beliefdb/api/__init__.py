"""The HTTP API: routes, authentication, error handling and the OpenAPI document."""
