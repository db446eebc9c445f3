from tests.kit.pages.sites import site

__all__ = ["site"]
