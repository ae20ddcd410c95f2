"""From a posterior to decisions: scenarios, stresses, value at risk, hedges and backtests."""
