"""One module for each kind of result, whose `blocks(result)` says what a person sees."""
