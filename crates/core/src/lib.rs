//! Quillon's actors, refs, scheduling and supervision.
