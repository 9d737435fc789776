from .content.wording import source

__all__ = ["source"]
