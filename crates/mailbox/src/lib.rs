//! Unbounded, bounded and priority queues for Quillon's actors.
