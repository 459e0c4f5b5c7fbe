"""Generated tables whose groups are known. Each generator returns the columns and the groups."""

import numpy as np

AGES = np.array([25.0, 42.0, 60.0])
INCOMES = np.array([30_000.0, 85_000.0, 42_000.0])


def _generate_base(row_count, rng):
    groups = rng.integers(3, size=row_count)
    age = rng.normal(AGES[groups], 2.5).round(2)
    income = rng.normal(INCOMES[groups], 5000).round()
    return {"age": age, "income": income}, groups


def _draw_levels(groups, levels, agreement, rng):
    """Return each group's own level with probability `agreement`, and otherwise any level."""
    random_codes = rng.integers(len(levels), size=len(groups))
    return np.array(levels)[np.where(rng.random(len(groups)) < agreement, groups, random_codes)]


def generate_integer_column(row_count, rng):
    columns, groups = _generate_base(row_count, rng)
    return columns | {"age": columns["age"].round().astype(int)}, groups


def generate_counts_one_group(row_count, rng):
    columns = {
        "visits": rng.poisson(4, row_count),
        "spend": rng.normal(200, 40, row_count).round(2),
    }
    return columns, np.zeros(row_count, int)


def generate_irrelevant_flags(row_count, rng):
    columns, groups = _generate_base(row_count, rng)
    return columns | {f"flag_{name}": rng.integers(2, size=row_count) for name in "abc"}, groups


def generate_irrelevant_category(row_count, rng):
    columns, groups = _generate_base(row_count, rng)
    return columns | {"channel": rng.choice(["post", "phone", "web", "shop"], row_count)}, groups


def generate_related_categories(row_count, rng):
    columns, groups = _generate_base(row_count, rng)
    columns["plan"] = _draw_levels(groups, ["Basic", "Premium", "Family"], 0.7, rng)
    columns["channel"] = _draw_levels(groups, ["app", "web", "shop"], 0.6, rng)
    return columns, groups


def generate_one_outlier(row_count, rng):
    groups = rng.integers(3, size=row_count)
    income = rng.normal(30_000 + 40_000 * groups, 5000).round()
    income[0] = 9_999_999
    return {"age": rng.normal(45, 8, row_count).round(2), "income": income}, groups


def generate_missing_values(row_count, rng):
    columns, groups = _generate_base(row_count, rng)
    columns["tenure"] = rng.normal(np.array([2.0, 9.0, 5.0])[groups], 0.5).round(2)
    for values in columns.values():
        values[rng.random(row_count) < 0.1] = np.nan
    return columns, groups


def generate_categories_only(row_count, rng):
    groups = rng.integers(3, size=row_count)
    colors = ["red", "green", "blue"]
    answers = [_draw_levels((groups + index) % 3, colors, 0.85, rng) for index in range(8)]
    return {f"question_{index}": values for index, values in enumerate(answers)}, groups


def generate_skewed_money(row_count, rng):
    groups = rng.integers(3, size=row_count)
    medians = np.array([[20, 400], [400, 20], [1800, 1800]])[groups]
    amounts = rng.lognormal(np.log(medians), 0.4).round(2)
    return {"groceries": amounts[:, 0], "travel": amounts[:, 1]}, groups


def generate_answer_patterns(row_count, rng):
    groups = rng.integers(3, size=row_count)
    answers = np.array([[1, 1, 2], [5, 4, 5], [1, 5, 3]])[groups]
    return dict(zip(["taste", "price", "service"], answers.T, strict=True)), groups


def generate_repeated_default_row(row_count, rng):
    columns, groups = _generate_base(row_count, rng)
    is_default = rng.random(row_count) < min(0.87, 1 - 90 / row_count)
    columns["age"][is_default] = 120
    columns["income"][is_default] = 0
    return columns, np.where(is_default, 3, groups)


def generate_replicates(row_count, rng):
    columns, groups = _generate_base(max(row_count // 10, 50), rng)
    rows = np.arange(row_count) % len(groups)
    age = columns["age"][rows] + rng.normal(0, 0.002, row_count)
    return {"age": age, "income": columns["income"][rows] + rng.normal(0, 3, row_count)}, groups[
        rows
    ]


def generate_customers(row_count, rng):
    """Return a table with every kind of column."""
    columns, groups = generate_related_categories(row_count, rng)
    columns["age"] = columns["age"].round()
    columns["age"][rng.random(row_count) < 0.1] = np.nan
    return {
        "customer_id": np.arange(row_count) + 1000,
        **columns,
        "spend": rng.lognormal(4 + groups, 0.7).round(2),
        "newsletter": rng.random(row_count) < 0.5,
        "Churn": _draw_levels(groups % 2, ["No", "Yes"], 0.8, rng),
    }, groups


STRUCTURE_GENERATORS = [
    generate_integer_column,
    generate_counts_one_group,
    generate_irrelevant_flags,
    generate_irrelevant_category,
    generate_related_categories,
    generate_one_outlier,
    generate_missing_values,
    generate_categories_only,
    generate_skewed_money,
    generate_answer_patterns,
    generate_repeated_default_row,
    generate_replicates,
]
