from tests.memory_store import store  # noqa: F401
