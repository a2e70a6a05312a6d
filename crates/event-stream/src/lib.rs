//! Typed publish and subscribe for Quillon.
