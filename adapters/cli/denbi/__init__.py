"""Where `adapters.legacy` meets the commands."""
