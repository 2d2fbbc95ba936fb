"""Tells an outage, which is worth another attempt, from a refusal, which is not."""

import math
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from actant.errors import ProviderError, ProviderUnavailableError, describe

_OUTAGE_STATUSES = (408, 409, 429)


def http_failure(status: int, message: str, headers: Mapping[str, str], *, out_of_quota: bool) -> Exception:
    text = f"HTTP {status}: {message}"
    outage = status in _OUTAGE_STATUSES or status >= 500
    if outage and not out_of_quota and headers.get("x-should-retry") != "false":
        return ProviderUnavailableError(text, retry_after=_retry_after(headers))
    return ProviderError(text)


def connection_failure(error: BaseException) -> Exception:
    return ProviderUnavailableError(f"the connection failed: {describe(error.__cause__ or error)}")


def unfinished_stream() -> Exception:
    return ProviderUnavailableError("the stream ended before the answer did")


def withheld(reason: str) -> Exception:
    return ProviderError(f"the provider withheld the answer: {reason}")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(mktime_tz(date) - time.time(), 0.0) if date else None
