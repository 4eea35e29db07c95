"""Saying what a model has used."""

from moorage.core.model import Usage
from moorage.core.text import dollars


def describe_cost(usage: Usage) -> str:
    return "cost unknown" if usage.cost is None else dollars(usage.cost)


def describe_usage(usage: Usage) -> str:
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    tokens = f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"
    return f"{tokens}, {describe_cost(usage)}"
