"""The first pure step of a pass. Every timer and count is kept here, so that planning only reads them."""
