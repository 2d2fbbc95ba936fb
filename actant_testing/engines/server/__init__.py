"""The `server` engine: a real Temporal server, SQL stores, and a worker process that dies by SIGKILL.

The worker runs the production workflow and steps. The model, the tools and the hooks are the outside world, so
they stay in the test's process, and the worker calls them over a socket.
"""
