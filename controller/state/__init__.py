"""What is remembered, and the first pure step of a pass, which updates it. Planning only reads timers and counts."""
