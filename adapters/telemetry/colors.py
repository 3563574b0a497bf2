"""The colors of a report."""

TEXT, MUTED, BORDER, GREY = "#1f2933", "#66727f", "#e4e7eb", "#b8c0c9"
BLUE, PALE_BLUE, AMBER, GREEN, RED, VIOLET = "#2b6cb0", "#c3dafe", "#e8a33d", "#2f9e79", "#d1453b", "#805ad5"
FLAVOR_COLORS = (BLUE, GREEN, VIOLET, AMBER, "#4fb3d9")
