"""Many models combined into one: forests, bagging, boosting, and the general scheme behind them."""

__all__: list[str] = []
