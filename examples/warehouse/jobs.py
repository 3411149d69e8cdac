"""The warehouse's own code. Its figures are made up, so that it runs with no database."""

import zlib

from tidegate import Context

STORES = ["boston", "chicago", "denver"]


def list_stores(ctx: Context) -> list[str]:
    return STORES


def extract(ctx: Context) -> dict[str, int]:
    store, hour = ctx.params["store"], ctx.params["hour"]
    sales = _sales(store, hour)
    print(f"Loaded {sales} sales of {store} for {hour}")
    return {"sales": sales}


def total(ctx: Context) -> dict[str, int]:
    hours = [f"{ctx.params['day']} {hour:02d}" for hour in range(24)]
    return {"sales": sum(_sales(store, hour) for store in STORES for hour in hours)}


def _sales(store: str, hour: str) -> int:
    return zlib.crc32(f"{store} {hour}".encode()) % 100
