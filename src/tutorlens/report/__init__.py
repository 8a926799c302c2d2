"""Results to terminal text, charts and HTML. No statistics happen here."""
