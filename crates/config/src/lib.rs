//! HOCON text to typed settings for Quillon.
