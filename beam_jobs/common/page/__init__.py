"""The page frame that every report shares. Templates extend "page.html"."""

import base64
from collections.abc import Sequence
from typing import Any

import jinja2


def data_uri(content: bytes, media_type: str = "image/jpeg") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def render(packages: Sequence[str], template: str, **values: Any) -> str:
    """A self-contained page from the templates folders of `packages`. All values are escaped."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, __name__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "data_uri": data_uri,
        "thousands": "{:,}".format,
        "percent": "{:.1%}".format,
    }
    return environment.get_template(template).render(**values)
