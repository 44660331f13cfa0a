"""App Store Connect, and the App Store's public search."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote, urlencode

from ._apple_key import apple_key
from ._service import reading, send

CONNECT = "https://api.appstoreconnect.apple.com"
SEARCH = "https://itunes.apple.com/search"
MAX_APPS = 200


def asc_api(method: str, path: str, body: object = None) -> Any:
    """Calls App Store Connect, as in `asc_api("GET", "/v1/apps")`, and gives its JSON.

    `path` may also be a reply's `links.next`. An empty reply gives None. Needs openssl,
    ASC_KEY_ID, ASC_PRIVATE_KEY (the .p8 file's text or path) and, for a team's key,
    ASC_ISSUER_ID.
    """
    path = path.removeprefix(f"{CONNECT}/").lstrip("/")
    if not re.match(r"v\d+/", path):
        raise ValueError("Give a path that starts with its version, such as /v1/apps.")
    with apple_key() as key:
        token = key.token()
    url = f"{CONNECT}/{quote(path, safe='/?&=,[]%+:')}"
    content = send(method.upper(), url, token=token, json_body=body)
    if not content:
        return None
    with reading(content) as reply:
        return reply


def apple_ads_keywords(keyword: str, country: str, top_n: int = 5) -> dict[str, Any]:
    """Finds the apps that compete for a keyword in a country's App Store. Needs no key.

    `country` is a two-letter code. The order is that of Apple's public search API,
    which may differ from the store's. `popularity` is always None: only an Apple Ads
    login shows it.
    """
    if not keyword.strip():
        raise ValueError("Give a keyword to search for.")
    if not re.fullmatch(r"[A-Za-z]{2}", country):
        raise ValueError("Give `country` as a two-letter code, such as 'US'.")
    if not 1 <= top_n <= MAX_APPS:
        raise ValueError(f"Give `top_n` from 1 to {MAX_APPS}.")
    country = country.upper()
    query = {"term": keyword, "country": country, "media": "software", "limit": top_n}
    with reading(send("GET", f"{SEARCH}?{urlencode(query)}")) as reply:
        apps = [_competitor(app) for app in reply["results"][:top_n]]
    return {
        "keyword": keyword,
        "country": country,
        "apps": apps,
        "popularity": None,
        "note": "Popularity scores need an Apple Ads login.",
    }


def _competitor(app: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": app["trackName"],
        "id": app["trackId"],
        "developer": app.get("sellerName"),
        "genre": app.get("primaryGenreName"),
        "rating": app.get("averageUserRating"),
        "ratings": app.get("userRatingCount"),
        "price": app.get("formattedPrice"),
        "url": app.get("trackViewUrl"),
    }
