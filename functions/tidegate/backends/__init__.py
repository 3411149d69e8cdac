"""The ports, and the two backends behind them."""
