"""The console: its pages, and the local server's routes behind them."""
