"""What the array API standard lets a program ask about a library."""

__all__: list[str] = []
