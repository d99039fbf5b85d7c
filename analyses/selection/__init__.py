"""The parts of the selection stage.

Each writes its tables and returns sentences on what it lacked, or raises ``Skip`` if it can do nothing.
"""
