"""The asyncio shell around the engine: API client, watches, writes, leader election, metrics and logs.

Nothing here decides where a pod goes. Import the modules when they are needed, as they are slow to load.
"""
