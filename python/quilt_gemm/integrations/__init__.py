"""Puts Quilt into other libraries. Each module needs its own library, so none is imported unasked."""
