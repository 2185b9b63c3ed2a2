"""A spray job on disk: its definition, the journals of its sorties, and the coverage derived from them."""
