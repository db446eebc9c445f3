"""The model APIs and the servers behind them. Only the SDK in use is imported."""
