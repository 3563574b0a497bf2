"""`demo`: the controller on a simulated cluster."""


def demo() -> None:
    """Watch the controller run a simulated cluster. It needs no settings, and touches nothing."""
    from adapters.cli.demo_view import show_demo

    show_demo()
