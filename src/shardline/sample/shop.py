"""A web shop's orders, and the two tables that help to tell which of them come back."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.sample.draws import happens, ids, yes_or_no

FIRST_DAY = np.datetime64("2026-01-01")
DAYS = 121
ORDERS_A_DAY = 200

_CUSTOMERS = 2000
_PRODUCTS = 60
_WEEKS = DAYS // 7 + 1
_SECONDS_A_DAY = 24 * 60 * 60
_LOG_ODDS_OF_CATEGORY = {"books": -1.5, "clothes": 1.2, "garden": -0.5, "phones": 0.0, "shoes": 1.8}
_LOG_ODDS_OF_CHANNEL = {"app": 0.3, "store": -1.2, "web": 0.0}


@dataclass(frozen=True)
class Shop:
    customers: pa.Table
    ratings: pa.Table
    orders: pa.Table


def make_shop(random: np.random.Generator) -> Shop:
    customers = _customers(random)
    stars = _stars(random)
    return Shop(customers, _ratings(stars), _orders(random, customers, stars))


def _customers(random: np.random.Generator) -> pa.Table:
    return pa.table(
        {
            "customer_id": ids("C", _CUSTOMERS),
            "country": random.choice(["DE", "FR", "GB", "SE"], _CUSTOMERS),
            "age": random.integers(18, 80, _CUSTOMERS),
            "plan": random.choice(["basic", "plus"], _CUSTOMERS, p=[0.7, 0.3]),
        }
    )


def _stars(random: np.random.Generator) -> np.ndarray:
    """Each product's rating in each week, as [weeks, products]."""
    usual = random.uniform(3, 4.5, _PRODUCTS)
    weekly = random.normal(usual, 0.5, (_WEEKS, _PRODUCTS))
    return weekly.clip(1, 5).round(1)


def _ratings(stars: np.ndarray) -> pa.Table:
    """A week's ratings are published an hour before it starts."""
    week_starts = FIRST_DAY + np.arange(_WEEKS).astype("timedelta64[W]")
    published = week_starts.astype("datetime64[s]") - np.timedelta64(1, "h")
    return pa.table(
        {
            "product_id": np.tile(ids("P", _PRODUCTS), _WEEKS),
            "published": np.repeat(published, _PRODUCTS),
            "stars": stars.ravel(),
        }
    )


def _orders(random: np.random.Generator, customers: pa.Table, stars: np.ndarray) -> pa.Table:
    count = DAYS * ORDERS_A_DAY
    day = np.repeat(np.arange(DAYS), ORDERS_A_DAY)
    seconds = np.sort(day * _SECONDS_A_DAY + random.integers(_SECONDS_A_DAY, size=count))
    customer = customers.take(random.integers(_CUSTOMERS, size=count))
    product = random.integers(_PRODUCTS, size=count)
    category = np.resize(list(_LOG_ODDS_OF_CATEGORY), _PRODUCTS)[product]
    channel = random.choice(list(_LOG_ODDS_OF_CHANNEL), count)
    quantity = random.choice([1, 1, 1, 2, 2, 3, 5], count)
    price = random.lognormal(3.5, 0.7, count).round(2)
    discount = random.choice([0, 0, 0, 0.1, 0.25, 0.5], count)

    log_odds = np.array([_LOG_ODDS_OF_CATEGORY[name] for name in category])
    log_odds += [_LOG_ODDS_OF_CHANNEL[name] for name in channel]
    log_odds += 0.8 * np.log(price * quantity) - 2 * discount
    log_odds += 1.0 * (customer["plan"].to_numpy() == "plus") - 0.03 * customer["age"].to_numpy()
    log_odds -= 0.8 * stars[day // 7, product]

    return pa.table(
        {
            "order_id": np.arange(1, count + 1),
            "placed": FIRST_DAY + seconds.astype("timedelta64[s]"),
            "customer_id": customer["customer_id"],
            "product_id": ids("P", _PRODUCTS)[product],
            "category": category,
            "channel": channel,
            "price": price,
            "quantity": quantity,
            "discount": pa.array(discount, mask=discount == 0),
            "returned": yes_or_no(happens(random, log_odds)),
        }
    )
