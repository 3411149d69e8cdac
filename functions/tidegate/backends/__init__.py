"""The four ports, and the two backends behind them."""
