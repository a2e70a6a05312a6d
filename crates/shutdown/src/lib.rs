//! The phase graph of Quillon's coordinated shutdown, and its runner.
