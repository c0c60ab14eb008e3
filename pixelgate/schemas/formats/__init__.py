"""Image file formats: recognising them, reading their headers, and proving them undamaged."""
