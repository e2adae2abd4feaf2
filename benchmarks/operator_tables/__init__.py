"""The tables of libraries' operators and of whole models: their rows as workloads, and scores."""
