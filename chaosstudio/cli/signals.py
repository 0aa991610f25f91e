import signal


def interrupt_on_any_signal() -> None:
    """CI cancels a job with SIGTERM, and a shell starts background jobs with SIGINT ignored."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
