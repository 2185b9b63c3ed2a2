"""The amount of each product of the tank mix that a sortie, or the whole job, applied."""

from collections.abc import Sequence

from edge.config.job import Product
from ground.jobs.record_schema import ProductAmount, SortieEntry, StripMetrics
from ground.jobs.units import METRIC, US
from ground.jobs.volume_totals import BASES, Basis


def compute_sortie_amounts(mix: Sequence[Product], metrics: StripMetrics) -> list[ProductAmount]:
    return [
        _build_amount(
            product,
            {basis: _multiply_optional(metrics[basis]["volume_l"], product.per_l) for basis in BASES},
            metrics["commanded"]["area_m2"],
        )
        for product in mix
    ]


def sum_sortie_amounts(sorties: Sequence[SortieEntry], treated_m2: float | None) -> list[ProductAmount]:
    """Return a total for each name, authorisation and unit. It is None if it is unknown for one of its sorties."""
    groups: dict[Product, list[ProductAmount]] = {}
    for sortie in sorties:
        for amount in sortie["product_amounts"] if sortie["sprayed"] else ():
            product = Product.model_validate({key: amount[key] for key in ("name", "authorisation", "unit")})
            groups.setdefault(product, []).append(amount)
    return [
        _build_amount(product, {basis: _sum_optional([each[basis] for each in amounts]) for basis in BASES}, treated_m2)
        for product, amounts in groups.items()
    ]


def _build_amount(product: Product, quantities: dict[Basis, float | None], area_m2: float | None) -> ProductAmount:
    per_m2 = _multiply_optional(quantities["commanded"], 1 / area_m2 if area_m2 else None)
    return {
        "name": product.name,
        "authorisation": product.authorisation,
        "unit": product.unit,
        "commanded": _round_significant(quantities["commanded"]),
        "confirmed": _round_significant(quantities["confirmed"]),
        "measured": _round_significant(quantities["measured"]),
        "per_ha": _round_significant(_multiply_optional(per_m2, METRIC.area.metric_size)),
        "per_ac": _round_significant(_multiply_optional(per_m2, US.area.metric_size)),
    }


def _multiply_optional(value: float | None, factor: float | None) -> float | None:
    return None if value is None or factor is None else value * factor


def _sum_optional(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(value or 0 for value in values)


def _round_significant(value: float | None) -> float | None:
    """A quantity may be in grams or in gallons, so no fixed number of decimals suits it."""
    return None if value is None else float(f"{value:.5g}")
